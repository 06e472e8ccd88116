# A workpiece or a cavity. Lengths are metres, angles radians.
geometry_msgs/Pose pose       # its grasp frame; by default the centre of its box, x along its length, z up
geometry_msgs/Vector3 extent
float64 confidence
uint8 symmetry                # turns about z that leave it unchanged; 1 for none, 0 if yaw means nothing
float64 seat_offset           # from its taught seat; NaN for a cavity
float64 seat_yaw
float64 seat_tilt
