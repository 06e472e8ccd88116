"""Settings as described, validated ROS parameters."""

import sys
from collections.abc import Callable
from dataclasses import fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node

from forge_perception.errors import ForgeError
from forge_perception.ros.settings import PARAMETERS
from forge_perception.settings import PATHS, Settings, beside, sections_for

Kind = TypeVar("Kind", bound=Settings)


class Parameters:
    """Index it with a settings class. `check` may refuse changed settings with a ForgeError."""

    def __init__(
        self, node: Node, name: str, check: Callable[[Settings], object] = lambda _: None
    ) -> None:
        self.node, self.name, self.check = node, name, check
        self.current = {
            kind: kind(**{f.name: self.declare(f) for f in fields(kind)})
            for kind in PARAMETERS[name]
        }
        node.add_on_set_parameters_callback(self.change)

    def __getitem__(self, kind: type[Kind]) -> Kind:
        return self.current[kind]  # type: ignore[return-value]

    def declare(self, field: Any) -> Any:
        # Typing is left to the settings, which take 1 for 1.0 as a person would.
        descriptor = ParameterDescriptor(
            description=field.metadata["description"],
            additional_constraints=" | ".join(field.metadata["choices"]),
            read_only=not field.metadata["live"],
            dynamic_typing=True,
        )
        default = (
            (list(field.default) or None) if isinstance(field.default, tuple) else field.default
        )
        value = self.node.declare_parameter(field.name, default, descriptor).value
        return field.default if value is None else self.anchored(field.name, value)

    def anchored(self, key: str, value: Any) -> Any:
        """A path is relative to the parameters file that it came from, which rcl does not tell."""
        for flag, word in reversed(list(pairwise(sys.argv)) if key in PATHS else []):
            if flag in ("-p", "--param") and word.split(":=")[0].split(":")[-1] == key:
                break
            sections = sections_for(Path(word), self.name) if flag == "--params-file" else []
            if any(section.get(key) == value for section in sections):
                return beside(Path(word), key, value)
        return value

    def change(self, parameters: list[Any]) -> Any:
        changed = dict(self.current)
        try:
            for kind, settings in self.current.items():
                defaults = {field.name: field.default for field in fields(kind)}
                own = {
                    p.name: defaults[p.name] if p.value is None else p.value
                    for p in parameters
                    if p.name in defaults
                }
                if own:
                    changed[kind] = replace(settings, **own)
                    self.check(changed[kind])
        except ForgeError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.current = changed
        return SetParametersResult(successful=True)
