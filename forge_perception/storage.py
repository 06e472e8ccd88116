"""Writing files so that a reader, or a crash, never sees half of one, or half of a set."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO


def hidden(path: Path, tag: str = "") -> Path:
    return path.with_name(f".{os.getpid()}{tag}.{path.name}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path with the same suffix, which becomes `path` once the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = hidden(path)
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def bytes_of(write: Callable[[Path], object], suffix: str) -> bytes:
    """What a function writes to the path that it is given."""
    with TemporaryDirectory() as folder:
        write(path := Path(folder, f"file{suffix}"))
        return path.read_bytes()


def open_scratch(path: Path) -> BinaryIO:
    """Where the system can, a file without a name, which goes with a process that is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    try:
        return open(os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    except (AttributeError, OSError):
        return hidden(path).open("wb")


def write_together(contents: dict[Path, bytes]) -> None:
    """All of the files appear, in their order, or none does and the earlier ones stay."""
    with ExitStack() as cleanup, ExitStack() as undo:
        files = {}
        for path, data in contents.items():
            files[path] = file = cleanup.enter_context(open_scratch(path))
            cleanup.callback(hidden(path).unlink, missing_ok=True)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        for path, file in files.items():
            if os.path.lexists(path):
                os.rename(path, earlier := hidden(path, ".old"))
                undo.callback(earlier.replace, path)
            if isinstance(file.name, int):
                # Python follows the link in /proc only when it is given a descriptor too.
                os.link(f"/proc/self/fd/{file.name}", path, src_dir_fd=file.name)
            else:
                os.rename(hidden(path), path)
            undo.callback(path.unlink)
        undo.pop_all()
        for path in files:
            hidden(path, ".old").unlink(missing_ok=True)
