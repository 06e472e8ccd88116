"""Calls a camera driver that captures only on request. `Captures` says when, and what follows."""

import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from rclpy.node import Node
from rclpy.task import Future

from forge_perception.cloud.timeline import stamp_of
from forge_perception.cycles.answers import Reply
from forge_perception.cycles.captures import Captures, Frame, Request
from forge_perception.cycles.settings import CaptureSettings


def error_of(response: Any) -> str | None:
    """The Mech-Eye's response has an error code; a Trigger's has `success`."""
    code = getattr(response, "error_code", 0)
    if not code and getattr(response, "success", True):
        return None
    text = getattr(response, "error_description", "") or getattr(response, "message", "")
    return f"{text or 'the driver gave no cause'}{f' (error {code})' if code else ''}"


class Camera:
    def __init__(
        self, node: Node, settings: Callable[[], CaptureSettings], judge: Callable[[Frame], None]
    ) -> None:
        self.node, self.settings = node, settings
        self.captures = Captures(settings, judge)
        self.client: Any = None
        self.call: Future | None = None
        self.looked = 0.0

    def close(self) -> None:
        self.captures.close("the node was deactivated")
        if self.client:
            self.node.destroy_client(self.client)

    def now(self) -> int:
        return int(self.node.get_clock().now().nanoseconds)

    def connect(self) -> None:
        """The service's type is the driver's own, so it is read from the graph."""
        self.looked = time.monotonic()
        name = self.node.resolve_service_name(self.settings().capture_service)
        for kind in dict(self.node.get_service_names_and_types()).get(name, [])[:1]:
            package, _, member = kind.split("/")
            try:
                self.client = self.node.create_client(
                    getattr(import_module(f"{package}.srv"), member), name
                )
            except (ImportError, AttributeError):
                self.captures.trouble = (
                    f"{name} is a {kind}, which cannot be imported: source the driver's workspace"
                )
            else:
                self.captures.trouble = ""

    def ask(self, reply: Reply) -> None:
        self.looked = 0.0
        self.captures.ask(reply)
        self.tick(0)

    def receive(self, message: Any) -> None:
        self.captures.add_frame(message, stamp_of(message), self.now(), message.data)

    def tick(self, publishers: int) -> None:
        """Timed calls wait for `publishers`, or the first frame would be sent to nobody."""
        wanted = self.settings().capture_service and not self.client
        if wanted and time.monotonic() > self.looked + 0.5:
            self.connect()
        ready = self.client is not None and self.client.service_is_ready()
        if request := self.captures.advance(self.now(), ready, timed=publishers > 0):
            if self.call:  # it may never have been answered
                self.client.remove_pending_request(self.call)
            self.call = self.client.call_async(self.client.srv_type.Request())
            self.call.add_done_callback(partial(self.replied, request))

    def replied(self, request: Request, call: Future) -> None:
        self.captures.add_reply(request, error_of(call.result()), self.now())
