# One frame of the die.
string EMPTY=empty
string SEATED=seated
string MISPLACED=misplaced
string UNKNOWN=unknown

std_msgs/Header header
uint64 cycle
string state
string reason
Body[] workpieces  # the largest first; none when the state is unknown
Body[] cavities
uint8 code         # the reason, as docs/reference.md numbers them
bool clear         # nothing is in the die space but taught parts
Station[] stations # in the order in which they were taught
