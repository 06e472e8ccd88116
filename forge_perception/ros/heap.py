"""glibc's allocator and Fast DDS's, set for clouds of 50 MB and a shift of eight hours."""

import ctypes
import os
from pathlib import Path

LIBC = ctypes.CDLL(None)
GLIBC = hasattr(LIBC, "malloc_trim")
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8
FAST_DDS_SETTINGS = ("FASTRTPS_DEFAULT_PROFILES", "FASTDDS_DEFAULT_PROFILES", "RMW_FASTRTPS_")


def free_delivered_messages() -> None:
    """Call it before ROS starts. Whoever has set up Fast DDS for themselves keeps their setup."""
    own = any(value for name, value in os.environ.items() if name.startswith(FAST_DDS_SETTINGS))
    if not (own or Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()):
        os.environ["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(
            Path(__file__).with_name("dds_memory.xml")
        )
        os.environ["RMW_FASTRTPS_USE_QOS_FROM_XML"] = "1"


def reuse_large_blocks() -> None:
    """A frame is copied several times on its way through rclpy, each time into fresh pages."""
    if GLIBC:
        for option, value in ((M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 1 << 30)):
            LIBC.mallopt(option, value)


def release() -> None:
    """Returns the holes that clouds of changing size leave, which would otherwise add up."""
    if GLIBC:
        LIBC.malloc_trim(0)
