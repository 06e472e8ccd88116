"""Runs the sections that are named, or all but the soak."""

import os
import secrets
from argparse import ArgumentParser
from importlib import import_module
from importlib.util import find_spec

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

SECTIONS = {
    "forging": "library.forging",
    "states": "states.states",
    "locate": "states.locate",
    "holes": "library.holes",
    "cuda": "cuda.cuda",
    "files": "library.files",
    "commands": "commands.commands",
    "frames": "topics.frames",
    "scans": "topics.scans",
    "soak": "topics.soak",
}


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument(
        "--seed", type=int, default=1000 + secrets.randbelow(10**6), help="fresh by default"
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    import torch

    from benchmarks.timing import heading, report, timed

    print(f"seed {options.seed}, {len(os.sched_getaffinity(0))} cores, torch {torch.__version__}")
    heading("machine")
    square = torch.rand(2048, 2048)
    report("2048-cubed float32 matmul", timed(lambda _: square @ square, range(7)))
    for name in options.sections or list(SECTIONS)[:-1]:
        module, function = SECTIONS[name].split(".")
        heading(name)
        if module == "topics" and not find_spec("rclpy"):
            print("skipped: there is no ROS 2 on this machine")
        else:
            getattr(import_module(f"benchmarks.{module}"), function)(options.seed)


main()
