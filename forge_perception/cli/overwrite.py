"""The check that a command makes before it writes."""

from pathlib import Path

from forge_perception.errors import ForgeError


def claim(paths: list[Path], force: bool, inputs: list[Path] | None = None) -> None:
    """Makes sure that writing those files loses nothing."""
    for path in filter(Path.exists, paths):
        if any(each.exists() and path.samefile(each) for each in inputs or ()):
            raise ForgeError(f"{path}: is an input, and would be overwritten; choose another --out")
        if not force:
            raise ForgeError(f"{path}: exists already; choose another --out, or give --force")
