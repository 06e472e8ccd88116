"""ROS parameters files and arguments, with each value left as it was typed.

rcl and PyYAML each guess a value's type, and differently. Here its setting says what it is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from forge_perception.errors import SettingsError
from forge_perception.storage import write_together

PATHS = ("model", "die", "nominals", "output_dir", "restart_file")  # relative to their file
MAX_BYTES = 4 << 20
MARKER = "ros__parameters"


@dataclass(frozen=True)
class Entry:
    key: str
    value: yaml.Node
    place: str  # for messages
    folder: Path | None = None  # of its file


@dataclass(frozen=True)
class Section:
    pattern: str  # the node's name as typed, with or without a namespace and wildcards
    entries: list[Entry]
    place: str

    @property
    def full_pattern(self) -> str:
        return "/" + self.pattern.lstrip("/")

    @property
    def name(self) -> str:
        """Without its namespace; empty for a section that is for any node."""
        return self.pattern.rsplit("/", 1)[-1].strip("*")

    @property
    def keys(self) -> set[str]:
        return {entry.key for entry in self.entries}

    def applies_to(self, full_name: str) -> bool:
        wildcards = {"**": r"(/\w+)*", "*": r"/\w+"}
        parts = self.full_pattern.split("/")[1:]
        pattern = "".join(wildcards.get(part, "/" + re.escape(part)) for part in parts)
        return bool(re.fullmatch(pattern, full_name))


def is_null(node: yaml.Node) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")


def parse(text: bytes | str, source: object) -> list[yaml.Node]:
    try:
        return list(yaml.compose_all(text, yaml.SafeLoader))
    except yaml.MarkedYAMLError as error:
        line = f", line {mark.line + 1}" if (mark := error.problem_mark) else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if mark and "\xa0" in (mark.buffer or ""):
            cause += "; it has non-breaking spaces, which YAML does not take for spaces"
        raise SettingsError(f"{source}{line}: is not valid YAML: {cause}") from error
    except yaml.YAMLError as error:
        raise SettingsError(f"{source}: is not plain text in UTF-8; save it as that") from error


def read_sections(path: Path) -> list[Section]:
    def entries(node: yaml.Node, place: str) -> Iterator[Entry]:
        if is_null(node):
            return
        if not isinstance(node, yaml.MappingNode):
            raise SettingsError(
                f"{place}: expected a node's name, under it `{MARKER}:`, and under that "
                "`name: value` lines; check the spelling, the colons and the indentation"
            )
        yaml.SafeLoader("").flatten_mapping(node)
        for key, value in node.value:
            line = f"{path}, line {key.start_mark.line + 1}"
            yield Entry(str(key.value), value, line, path.absolute().parent)

    def sections(node: yaml.Node, names: list[str], place: str) -> Iterator[Section]:
        for entry in entries(node, place):
            if entry.key != MARKER:
                yield from sections(entry.value, [*names, entry.key], entry.place)
            elif names:
                pattern = re.sub("/+", "/", "/".join(names))
                yield Section(pattern, list(entries(entry.value, entry.place)), place)
            else:
                raise SettingsError(f"{entry.place}: {MARKER} must be under a node's name")

    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise SettingsError(f"{path}: is past the limit of {MAX_BYTES >> 20} MB")
        return [each for root in parse(text, path) for each in sections(root, [], str(path))]
    except OSError as error:
        raise SettingsError(f"{path}: cannot be read: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise SettingsError(f"{path}: has a YAML alias that cannot be resolved") from error


def read_argument(text: str) -> Section:
    """What follows `-p`: `key:=value`, or `node:key:=value`."""
    place = f"-p {text}"
    target, assigned, value = text.partition(":=")
    if not assigned:
        raise SettingsError(f"{place}: expected name:=value")
    node, _, key = target.rpartition(":")
    entry = Entry(key, (parse(value, place) or parse("~", place))[0], place)
    return Section(f"/**/{node}" if node else "/**", [entry], place)


def params_text(path: Path, nodes: dict[str, dict[str, Any]]) -> bytes:
    """Paths within the file's folder are written relative to it, so that it can be copied."""

    def stored(key: str, value: Any) -> Any:
        if key not in PATHS or not value:
            return value
        target, folder = Path(value).expanduser().resolve(), path.resolve().parent
        return str(target.relative_to(folder) if target.is_relative_to(folder) else target)

    sections = {
        f"/**/{node}": {MARKER: {key: stored(key, each) for key, each in values.items()}}
        for node, values in nodes.items()
    }
    text = yaml.safe_dump(sections, default_flow_style=None, allow_unicode=True, width=1000)
    return text.encode()


def write_params(path: Path, nodes: dict[str, dict[str, Any]]) -> None:
    write_together({path: params_text(path, nodes)})
