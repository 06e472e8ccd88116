"""Runs a command over files, folders and bags. A bad one is reported, and the rest go on."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from forge_perception.cli.options import ERROR, FAILED, PASSED, UNDECIDED, say
from forge_perception.cli.overwrite import OverwriteGuard
from forge_perception.cloud.bags import Bag
from forge_perception.cloud.codec import decode
from forge_perception.cloud.files import Cloud, clouds_in, is_bag, read_cloud, reading
from forge_perception.cloud.units import size_of, unit_by_scale, valid_sample
from forge_perception.errors import CloudError, ForgeError
from forge_perception.progress import tracked
from forge_perception.report.records import FORMAT_VERSION, Record, to_json

SEVERITY = (PASSED, UNDECIDED, FAILED, ERROR)
UNIT_CLOUDS, UNIT_POINTS = 2000, 20_000  # at most, from which a bag's unit is judged
UNIT_SOURCES = {"given": "as given", "file": "as the file states", "scale": "judging by its size"}


@dataclass(frozen=True)
class Item:
    """A file's cloud, or one frame or scan of a bag."""

    number: int | None  # within a bag
    run: Callable[[], tuple[Any, ...]]


def input_paths(options: Namespace) -> list[Path]:
    paths = []
    nominals = Path(getattr(options, "nominals", "")).resolve()
    for path in options.inputs:
        if path.is_dir() and not is_bag(path):
            found = clouds_in(path, images=bool(options.grid_pitch))
            if not (found := [each for each in found if each.resolve() != nominals]):
                raise CloudError(
                    f"{path}: holds no cloud files or bags (images count with --grid-pitch)"
                )
            paths += found
        else:
            paths.append(path)
    return paths


def read_file(path: Path, options: Namespace) -> tuple[Cloud, Record]:
    cloud = read_cloud(path, options.unit, options.grid_pitch)
    return cloud, {"unit": cloud.unit, "unit_source": cloud.unit_source}


def bag_unit(bag: Bag, options: Namespace, params: dict[str, Any]) -> Record:
    if unit := options.unit or params.get("unit"):
        return {"unit": unit, "unit_source": "given"}
    # A profile at the tip of a part is too short to tell, so the widest of the first ones decides.
    widest, seen, problem = np.empty((0, 3)), 0, "they are empty, so give --unit"
    for *_, message in islice(bag.messages([bag.cloud_topic(options.topic)]), UNIT_CLOUDS):
        try:
            points = valid_sample(decode(message))
        except CloudError as error:
            problem = str(error)
            continue
        widest = max(widest, points, key=size_of)
        if (seen := seen + len(points)) > UNIT_POINTS:
            break
    if not seen:
        raise CloudError(f"{bag.path}: its first clouds do not tell their unit: {problem}")
    with reading(bag.path):
        return {"unit": unit_by_scale(widest), "unit_source": "scale"}


class Batch:
    def __init__(self, options: Namespace, suffixes: list[str]) -> None:
        self.options, self.suffixes = options, suffixes
        self.paths = input_paths(options)
        self.guard = OverwriteGuard(self.paths)
        self.records: list[Record] = []
        self.code = PASSED
        self.stems: set[str] = set()

    def stem(self, path: Path, number: int | None) -> str:
        """Where its results go: unique in this run, and not taken by an earlier one."""
        plain = (path.resolve().name if path.is_dir() else path.stem) + (
            "" if number is None else f"_{number:04d}"
        )
        stem = next(
            s
            for k in range(len(self.stems) + 1)
            if (s := f"{plain}_{k + 1}" if k else plain).lower() not in self.stems
        )
        self.stems.add(stem.lower())
        if getattr(self.options, "out", None):
            results = [self.options.out / (stem + suffix) for suffix in self.suffixes]
            self.guard.claim(results, self.options.force)
        return stem

    def fail(self, source: str, error: Exception) -> None:
        message = str(error) or "out of memory"
        named = message.startswith(source.split(" #")[0])
        say(f"error: {message}" if named else f"error: {source}: {message}", error=True)
        self.records.append({"source": source, "error": message})
        self.code = ERROR

    def run(
        self,
        items: Callable[[Path], Iterator[Item]],
        finish: Callable[..., tuple[Record, str, int]],
    ) -> int:
        """`finish` turns the source, the stem and an item's result into record, text and code."""
        for path in tracked(self.paths, "inputs"):
            try:
                count = 0
                for count, item in enumerate(items(path), 1):  # noqa: B007
                    self.one(path, item, finish)
                if not count:
                    raise CloudError("holds no scan: the sensor never moved, or saw nothing")
            except (ForgeError, OSError, MemoryError) as error:
                self.fail(str(path), error)
        if self.options.json:
            print(to_json({"format_version": FORMAT_VERSION, "results": self.records}))
        return self.code

    def one(self, path: Path, item: Item, finish: Callable[..., tuple[Record, str, int]]) -> None:
        source = str(path) + ("" if item.number is None else f" #{item.number}")
        try:
            stem = self.stem(path, item.number)
            record, text, code = finish(source, stem, *item.run())
        except (ForgeError, OSError, MemoryError) as error:
            self.fail(source, error)
            return
        self.records.append(record)
        self.code = max(self.code, code, key=SEVERITY.index)
        say(
            f"{source} (in {record['unit']}, {UNIT_SOURCES[record['unit_source']]})\n{text}",
            error=self.options.json,
        )
