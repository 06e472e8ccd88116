"""`python -m forge_perception`, which torchrun needs."""

import sys

from forge_perception.cli import main

sys.exit(main())
