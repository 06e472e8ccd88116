import ctypes
import subprocess
import sys

import pytest

HOST = """
import ctypes, numpy, forge_perception
libc = ctypes.CDLL(None)
libc.mallinfo2.restype = type(
    "Info", (ctypes.Structure,), {"_fields_": [(f"f{k}", ctypes.c_size_t) for k in range(10)]}
)
forge_perception.Segmenter()
before = libc.mallinfo2().f4  # the bytes of the blocks that are mapped on their own
blocks = [numpy.empty(28 << 20, "u1") for _ in range(20)]
assert libc.mallinfo2().f4 > before
"""


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33")
def test_the_library_leaves_its_hosts_allocator_alone():
    subprocess.run([sys.executable, "-c", HOST], check=True)
