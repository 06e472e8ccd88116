"""Settings as described, validated ROS parameters, which outlast a restart."""

import json
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from forge_perception.errors import ForgeError, SettingsError
from forge_perception.params.file import Section
from forge_perception.params.nodes import PARAMETERS
from forge_perception.params.values import node_values
from forge_perception.settings import Settings
from forge_perception.storage import write_together

Kind = TypeVar("Kind", bound=Settings)


def live_value(parameter: Any, default: Any) -> Any:
    if isinstance(default, str) and isinstance(parameter.value, int | float):
        raise SettingsError(
            f"{parameter.name} is text, and came as {parameter.value!r}, which may not be what "
            """was typed: quote it, as in '"0042"'"""
        )
    return default if parameter.value is None else parameter.value


class Parameters:
    """Index it with a settings class. `check` may refuse changed settings with a ForgeError."""

    def __init__(
        self,
        node: Node,
        name: str,
        files: Sequence[list[Section]],
        check: Callable[[Settings], object] = lambda _: None,
        changed: Callable[[], None] = lambda: None,
    ) -> None:
        self.node, self.check, self.changed = node, check, changed
        given = node_values(files, name, node.get_fully_qualified_name())
        self.restart_file = given.get("restart_file")
        self.restarts = 0
        self.live: dict[str, Any] = {}  # what has been set since the first start
        self.restore()
        given |= self.live
        if "use_sim_time" in given:
            node.set_parameters([Parameter("use_sim_time", value=given["use_sim_time"])])
        self.current = {
            kind: kind(
                **{f.name: self.declare(f, given.get(f.name, f.default)) for f in fields(kind)}
            )
            for kind in PARAMETERS[name]
        }
        self.save()
        node.add_on_set_parameters_callback(self.change)

    def __getitem__(self, kind: type[Kind]) -> Kind:
        return self.current[kind]  # type: ignore[return-value]

    def declare(self, field: Any, value: Any) -> Any:
        # Typing is left to the settings, which take 1 for 1.0 as a person would.
        descriptor = ParameterDescriptor(
            description=field.metadata["description"],
            additional_constraints=" | ".join(field.metadata["choices"]),
            read_only=not field.metadata["live"],
            dynamic_typing=True,
        )
        value = (list(value) or None) if isinstance(value, tuple | list) else value
        value = self.node.declare_parameter(field.name, value, descriptor).value
        return () if value is None else value

    def change(self, parameters: list[Any]) -> Any:
        current, live = dict(self.current), dict(self.live)
        try:
            for kind, settings in self.current.items():
                defaults = {field.name: field.default for field in fields(kind)}
                own = {
                    each.name: live_value(each, defaults[each.name])
                    for each in parameters
                    if each.name in defaults
                }
                if own:
                    current[kind] = replace(settings, **own)
                    self.check(current[kind])
                    live |= {name: getattr(current[kind], name) for name in own}
        except ForgeError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.current, self.live = current, live
        self.changed()
        self.save()
        return SetParametersResult(successful=True)

    def restore(self) -> None:
        """Or a node that came back without its nominals would report success for any part."""
        if self.restart_file and Path(self.restart_file).exists():
            try:
                saved = json.loads(Path(self.restart_file).read_bytes())
                self.restarts, self.live = saved["restarts"] + 1, dict(saved["parameters"])
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise SettingsError(f"{self.restart_file}: is no restart_file of ours") from error

    def save(self) -> None:
        if self.restart_file:
            text = json.dumps({"restarts": self.restarts, "parameters": self.live})
            try:
                write_together({Path(self.restart_file): text.encode()})
            except OSError as error:  # a full disk must not stop the cell
                self.node.get_logger().error(f"a restart would lose parameters: {error}")
