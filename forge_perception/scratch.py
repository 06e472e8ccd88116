"""Somewhere to write caches and logs where the home is read-only, as in a hardened container."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path


@cache
def scratch_folder() -> Path:
    """This user's own, under the system's temporary folder. Raises OSError if there is none."""
    folder = Path(tempfile.gettempdir(), f"forge_perception-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:  # cached code is run, so it is ours
        folder = Path(tempfile.mkdtemp(prefix="forge_perception-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def is_writable(folder: str) -> bool:
    try:
        os.makedirs(os.path.expanduser(folder), exist_ok=True)
        tempfile.TemporaryFile(dir=os.path.expanduser(folder)).close()
    except OSError:
        return False
    return True


def keep_ros_log_writable() -> None:
    """Call it before `rclpy.init`, which fails if it cannot write its log."""
    usual = os.path.join(os.environ.get("ROS_HOME") or "~/.ros", "log")
    if not os.environ.get("ROS_LOG_DIR") and not is_writable(usual):
        os.environ["ROS_LOG_DIR"] = str(scratch_folder() / "ros_log")
