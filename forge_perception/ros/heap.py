"""glibc's allocator, set for clouds of 50 MB and a shift of eight hours. Elsewhere, nothing."""

import ctypes

LIBC = ctypes.CDLL(None)
GLIBC = hasattr(LIBC, "malloc_trim")
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def reuse_large_blocks() -> None:
    """A frame is copied several times on its way through rclpy, each time into fresh pages."""
    if GLIBC:
        for option, value in ((M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, 1 << 30)):
            LIBC.mallopt(option, value)


def release() -> None:
    """Returns the holes that clouds of changing size leave, which would otherwise add up."""
    if GLIBC:
        LIBC.malloc_trim(0)
