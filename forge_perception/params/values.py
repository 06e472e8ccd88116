"""From parameters files to one node's values, for the nodes and the commands alike.

`kind` is one of our executables, such as `hole_inspector`; `full_name` is what it runs as.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import Field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from forge_perception.errors import SettingsError
from forge_perception.params.file import PATHS, Entry, Section, is_null, read_sections
from forge_perception.params.nodes import FIELDS
from forge_perception.settings import checked

ALL_KEYS = {key for keys in FIELDS.values() for key in keys}
ROS_KEYS = ("qos_overrides", "start_type_description_service")  # `ros2 param dump` writes them
REFERENCES = {"forging_segmenter": "die", "hole_inspector": "nominals"}  # no other package's keys
BOOLEANS = yaml.SafeLoader.bool_values | {"y": True, "n": False}
MISSPELT = 0.75  # likeness to one of our names from which another is taken for a slip


def nearest(word: str, names: Iterable[str], likeness: float = 0.0) -> str:
    return "".join(get_close_matches(word.lower(), sorted(names), 1, likeness))


def as_typed(node: yaml.Node, default: Any) -> Any:
    """What does not read as its default's type is left as text, for `checked` to refuse."""
    if is_null(node):
        return () if default == () else None
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): ... for key, _ in node.value}
    if isinstance(node, yaml.SequenceNode):
        scalar = yaml.ScalarNode
        return [as_typed(each, 0.0) if isinstance(each, scalar) else ... for each in node.value]
    if isinstance(default, bool):
        return BOOLEANS.get(node.value.lower(), node.value)
    for number in () if isinstance(default, str) else (int, float):
        with suppress(ValueError):
            return number(node.value)
    return node.value


def value_of(entry: Entry, field: "Field[Any]") -> Any:
    value = as_typed(entry.value, field.default)
    try:
        value = checked(entry.key, value, field.default, field.metadata)
    except SettingsError as error:
        raise SettingsError(f"{entry.place}: {error}") from error
    if entry.key in PATHS and value and entry.folder:
        return str(entry.folder / Path(value).expanduser())
    return list(value) if isinstance(value, tuple) else value


def check_keys(section: Section, kind: str | None) -> None:
    """A section for any node, which has no `kind`, may hold other packages' keys."""
    known = set(FIELDS[kind]) if kind else ALL_KEYS
    for entry in section.entries:
        if entry.key in known or entry.key.startswith(ROS_KEYS):
            continue
        shown = repr(entry.key)[1:-1]  # so that a character that prints as nothing is seen
        if kind:
            owners = [other for other, keys in FIELDS.items() if entry.key in keys]
            hint = f"it is {owners[0]}'s, and " if owners else ""
            raise SettingsError(
                f"{entry.place}: {kind} has no parameter {shown}; "
                f"{hint}the nearest is {nearest(entry.key, known)}"
            )
        if match := nearest(entry.key, known, MISSPELT):
            raise SettingsError(
                f"{entry.place}: none of our nodes has a parameter {shown}; the nearest is "
                f"{match}. If it is another package's, put it under that node's name"
            )


def own_keys(section: Section, kind: str) -> set[str]:
    return section.keys & set(FIELDS[kind]) - {"use_sim_time"}


def missed_section(sections: list[Section], kind: str, full_name: str) -> Section | None:
    """One that was written for this node, by its name or by its keys, and does not apply to it.

    Beside one that does apply, it is taken to be another cell's, if it has a namespace.
    """
    meant = [
        each
        for each in sections
        if each.name == kind
        or (each.name and (kind in each.name or each.name in kind) and own_keys(each, kind))
        or REFERENCES.get(kind) in each.keys
    ]
    missed = [each for each in meant if not each.applies_to(full_name)]
    if any(each.full_pattern == full_name for each in meant):
        return None
    alone = len(missed) == len(meant)
    return next((each for each in missed if alone or each.pattern == kind), None)


def check_sections(sections: list[Section], kind: str, full_name: str) -> None:
    """Of one file. Refuses what was written for one of our nodes, and would reach none."""
    for section in sections:
        if not section.name:
            check_keys(section, None)
        elif section.applies_to(full_name):
            check_keys(section, kind)
        elif section.name in FIELDS:
            check_keys(section, section.name)
        elif match := nearest(section.name, FIELDS, MISSPELT):
            mostly_ours = 2 * len(own_keys(section, match)) >= len(section.keys) > 0
            if mostly_ours and match not in section.name:
                raise SettingsError(
                    f"{section.place}: none of our nodes is called {section.name!r}; "
                    f"the nearest is {match}"
                )
    if missed := missed_section(sections, kind, full_name):
        raise SettingsError(
            f"{missed.place}: the section {missed.pattern} does not apply to the node "
            f"{full_name}; call it that, or /**/{full_name.rsplit('/', 1)[1]}"
        )


def node_values(files: Sequence[list[Section]], kind: str, full_name: str) -> dict[str, Any]:
    """Later values win, in the order of the files and of the lines in each."""
    for sections in files:
        check_sections(sections, kind, full_name)
    return {
        entry.key: value_of(entry, FIELDS[kind][entry.key])
        for sections in files
        for section in sections
        for entry in section.entries
        if section.applies_to(full_name) and entry.key in FIELDS[kind]
    }


def only_node(sections: list[Section], kind: str) -> str:
    """The full name of the one node of that kind that the sections are for."""
    own = [
        each for each in sections if each.name == kind or (not each.name and own_keys(each, kind))
    ]
    namespaces = [each.full_pattern.rsplit("/", 1)[0].replace("/**", "") for each in own]
    for namespace in ["", *namespaces]:
        full_name = f"{namespace.replace('*', 'any')}/{kind}"
        if all(each.applies_to(full_name) for each in own):
            return full_name
    patterns = ", ".join(dict.fromkeys(each.full_pattern for each in own))
    raise SettingsError(
        f"{own[0].place}: there are sections for more than one {kind} ({patterns}); "
        "give --node with the full name of one"
    )


def read_params(paths: Path | Sequence[Path], kind: str, full_name: str = "") -> dict[str, Any]:
    """For a program that is no node, and so has no namespace of its own."""
    paths = [paths] if isinstance(paths, Path) else paths
    files = [read_sections(path) for path in paths]
    sections = [section for file in files for section in file]
    full_name = "/" + full_name.lstrip("/") if full_name else only_node(sections, kind)
    values = node_values(files, kind, full_name)
    if paths and not any(section.applies_to(full_name) for section in sections):
        raise SettingsError(f"{paths[-1]}: has no ros__parameters for {full_name.lstrip('/')}")
    return values
