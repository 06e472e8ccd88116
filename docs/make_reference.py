"""Rewrites the generated half of reference.md from the settings and the command-line parser."""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path

from forge_perception.cli.parser import build_parser
from forge_perception.forging.result import MEANINGS, Reason
from forge_perception.params.nodes import PARAMETERS

PAGE = Path(__file__).with_name("reference.md")
MARK = "<!-- Generated from here on by docs/make_reference.py. -->\n"


def parameters() -> Iterator[str]:
    yield "## Parameters\n\nOnly those marked *live* can be changed on a running node."
    for node, kinds in PARAMETERS.items():
        yield f"\n### {node}\n\n| parameter | default | meaning |\n| --- | --- | --- |"
        for field in (field for kind in kinds for field in fields(kind)):
            rules, default = field.metadata, field.default
            value = list(default) if isinstance(default, tuple) else default
            shown = "" if value in ("", []) else f"`{str(value).lower()}`"
            choices = f" ({', '.join(rules['choices'])})" if rules["choices"] else ""
            live = "; *live*" if rules["live"] else ""
            yield f"| `{field.name}` | {shown} | {rules['description']}{choices}{live} |"


def reasons() -> Iterator[str]:
    yield "## Reasons\n\n| code | name | meaning |\n| --- | --- | --- |"
    for reason in Reason:
        yield f"| {reason.code} | `{reason}` | {MEANINGS[reason]} |"
    yield ""


def commands(parser: ArgumentParser) -> Iterator[str]:
    groups = [action for action in parser._actions if isinstance(action.choices, dict)]
    for group in groups:
        for each in group.choices.values():
            yield from commands(each)
    if not groups:
        words = [
            each.option_strings[0] if each.option_strings else each.metavar or "{forging,holes}"
            for each in parser._actions[1:]
        ]
        name = parser.prog.removeprefix("forge-perception ")
        yield f"| `{name}` | {parser.description} | `{' '.join(words)}` |"


def page() -> str:
    heading = (
        "\n## Commands\n\n`forge-perception COMMAND --help` explains each option. One named "
        "after a parameter means the same.\n\n| command | does | takes |\n| --- | --- | --- |"
    )
    written = PAGE.read_text("utf-8").split(MARK)[0]
    return (
        written
        + MARK
        + "\n"
        + "\n".join([*reasons(), *parameters(), heading, *commands(build_parser())])
        + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
