# The holes of one scan. A failed scan publishes none of these; ~/verdict says why.
std_msgs/Header header
uint64 cycle
string serial
string verdict        # pass, fail, undecided, or measured when there are no nominals
string reason
Hole[] holes
string[] missing      # names of nominal holes that are not there
string[] not_scanned
uint8 code            # of the reason; docs/holes.md lists them
