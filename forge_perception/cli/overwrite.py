"""The check that a command makes before it writes."""

from pathlib import Path

from forge_perception.errors import ForgeError


def identity(path: Path) -> tuple[int, int]:
    """The same for every name of one file, links included."""
    status = path.stat()
    return status.st_dev, status.st_ino


class OverwriteGuard:
    """Looks at each input once, however many results are then checked."""

    def __init__(self, inputs: list[Path]) -> None:
        self.inputs = set(map(identity, filter(Path.exists, inputs)))

    def claim(self, paths: list[Path], force: bool) -> None:
        for path in filter(Path.exists, paths):
            if identity(path) in self.inputs:
                raise ForgeError(
                    f"{path}: is an input, and would be overwritten; choose another --out"
                )
            if not force:
                raise ForgeError(f"{path}: exists already; choose another --out, or give --force")


def claim(paths: list[Path], force: bool, inputs: list[Path] | None = None) -> None:
    """Makes sure that writing those files loses nothing."""
    OverwriteGuard(inputs or []).claim(paths, force)
