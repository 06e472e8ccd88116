"""glibc's allocator and Fast DDS's, set for clouds of 50 MB and a shift of eight hours."""

import ctypes
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

LIBC = ctypes.CDLL(None)
GLIBC = hasattr(LIBC, "malloc_trim")
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8
PROFILE_VARIABLES = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
OUR_WRITER = b'profile_name="forge_perception_writer"'


def shipped_profile() -> Path:
    """In the source tree, or under the prefix that the package is installed in."""
    above = Path(__file__).resolve().parents[2:]
    folders = [above[0] / "config", *(each / "share/forge_perception/config" for each in above)]
    paths = [folder / "large_clouds.xml" for folder in folders]
    return next(filter(Path.is_file, paths), paths[0])


@contextmanager
def freeing_profile() -> Iterator[None]:
    """Start ROS within it. Whoever has set up Fast DDS for themselves keeps their setup."""
    named = next(filter(None, map(os.environ.get, PROFILE_VARIABLES)), "")
    profile = Path(named or "DEFAULT_FASTRTPS_PROFILES.xml")
    tuned = any(value for name, value in os.environ.items() if name.startswith("RMW_FASTRTPS_"))
    with ExitStack() as stack:
        with suppress(OSError):  # the node runs without it, and only holds more memory
            if not (named or tuned or profile.exists()):
                # Without its transports: they take 256 MB of /dev/shm, which outlast a crash.
                transports = rb"(?s)<userTransports>.*</useBuiltinTransports>"
                profile = Path(stack.enter_context(TemporaryDirectory()), "profile.xml")
                profile.write_bytes(re.sub(transports, b"", shipped_profile().read_bytes()))
                os.environ[PROFILE_VARIABLES[0]] = str(profile)
            if OUR_WRITER in profile.read_bytes():
                os.environ.setdefault("RMW_FASTRTPS_USE_QOS_FROM_XML", "1")
        yield


def reuse_large_blocks() -> None:
    """A frame is copied several times on its way through rclpy, each time into fresh pages."""
    if GLIBC:
        for option, value in ((M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 1 << 30)):
            LIBC.mallopt(option, value)


def release() -> None:
    """Returns the holes that clouds of changing size leave, which would otherwise add up."""
    if GLIBC:
        LIBC.malloc_trim(0)
