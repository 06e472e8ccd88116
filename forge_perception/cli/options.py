"""Settings as command-line options, and what every command does with its output."""

import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import fields
from typing import Any, TypeVar

from forge_perception.params.values import read_params
from forge_perception.settings import Settings

Kind = TypeVar("Kind", bound=Settings)
PASSED, FAILED, ERROR, UNDECIDED = 0, 1, 2, 3


def add_settings(parser: ArgumentParser, kind: type[Settings], skip: tuple[str, ...] = ()) -> None:
    for field in fields(kind):
        if field.name in skip:
            continue
        rules, default = field.metadata, field.default
        how: dict[str, Any]
        if isinstance(default, bool):
            how = {"action": BooleanOptionalAction if default else "store_true"}
        elif isinstance(default, tuple):
            how = {"type": float, "nargs": rules["size"], "metavar": "N"}
        elif choices := [choice for choice in rules["choices"] if choice]:
            how = {"choices": choices}
        else:
            how = {"type": type(default), "metavar": "TEXT" if isinstance(default, str) else "N"}
        shown = f" (default {default})" if default and not isinstance(default, bool) else ""
        parser.add_argument(
            f"--{field.name.replace('_', '-')}",
            default=SUPPRESS,
            help=rules["description"] + shown,
            **how,
        )


def node_params(options: Namespace, node: str) -> dict[str, Any]:
    return read_params(options.params or (), node, getattr(options, "node", ""))


def settings_of(kind: type[Kind], options: Namespace, params: dict[str, Any] | None = None) -> Kind:
    """Options override a parameters file, which overrides the defaults."""
    given = (params or {}) | {
        key: value for key, value in vars(options).items() if value is not None
    }
    return kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})


def say(text: str, error: bool = False) -> None:
    """A file's name or a hole's cannot move the cursor or change the colours."""
    shown = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    print(shown, file=sys.stderr if error else sys.stdout, flush=True)


def show(values: dict[str, Any], as_json: bool) -> None:
    import yaml

    from forge_perception.report.records import plain, to_json

    def rounded(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: rounded(each) for key, each in value.items()}
        return float(f"{value:.4g}") if isinstance(value, float) else value

    print(
        to_json(values)
        if as_json
        else yaml.safe_dump(
            rounded(plain(values)), sort_keys=False, default_flow_style=None, width=120
        ).rstrip()
    )
