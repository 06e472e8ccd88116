# One taught station of the die. Lengths are metres, angles radians.
string name
string state      # one of Scene's
string stage      # the taught stage that was found, or empty
uint8 code        # the reason, as docs/reference.md numbers them
string reason     # the same in words
bool has_pose
Body workpiece    # only with has_pose; its pose is the grasp frame's
float64 seat_lift # NaN without a pose
float64 offset_limit
float64 lift_limit
float64 angle_limit
