"""Builds forge_perception_msgs for `make setup`, on a sourced ROS 2 or on PyPI's wheels of it."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

HEADERS = [sysconfig.get_path("include"), np.get_include()]


def mend_wheels() -> None:
    """Their CMake files name header folders of the machine that built them."""
    for path in Path(sys.prefix, "share").glob("*/cmake/*Export.cmake"):
        text = path.read_text()
        mended = re.sub(r'"/opt/python/[^"]*"', lambda _: f'"{";".join(HEADERS)}"', text)
        if mended != text:
            path.write_text(mended)


def main(install: str) -> int:
    if not find_spec("rclpy"):
        print("There is no ROS 2 for this machine, so only the library and the CLI are set up.")
        return 0
    if not (shutil.which("c++") and Path(HEADERS[0], "Python.h").exists()):
        print("Without a C++ compiler and Python's headers, the nodes have standard messages only.")
        return 0
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    }
    if "ROS_DISTRO" not in environment:
        mend_wheels()
        environment |= {"AMENT_PREFIX_PATH": sys.prefix, "CMAKE_PREFIX_PATH": sys.prefix}
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(__file__).resolve().with_name("forge_perception_msgs")
        command = [
            "colcon",
            "build",
            "--paths",
            str(source),
            "--merge-install",
            "--install-base",
            install,
        ]
        options = ["--cmake-args", "-DBUILD_TESTING=OFF", "-Wno-dev", "--no-warn-unused-cli"]
        return subprocess.run(
            command + options, cwd=scratch, env=environment, check=False
        ).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
