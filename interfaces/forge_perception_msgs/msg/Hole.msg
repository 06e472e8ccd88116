# A measured round hole. Lengths are metres; sigmas are one standard deviation.
string name                   # of its nominal, if it has one
string verdict                # pass, fail, undecided, extra, or measured when there are no nominals
geometry_msgs/Point center    # on the face that the sensor saw
geometry_msgs/Vector3 normal  # toward the sensor's side
float64 radius
float64 radius_sigma
float64 center_sigma          # along each axis of the face
float64 roundness
float64 coverage              # share of the rim that was measured
float64 confidence
float64 pin                   # the diameter of the largest pin that enters
float64 min_size              # the least and the greatest two-point size
float64 max_size
float64 size_sigma            # of those three
string inside                 # void, support or floor
float64 floor_depth           # down to what is inside; NaN for a void
