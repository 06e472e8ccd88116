"""Calls a camera driver that captures only on request, and ties each request to its own frame."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from rclpy.node import Node
from rclpy.task import Future

from forge_perception.ros.settings import CaptureSettings


@dataclass
class Request:
    stamp: int  # when it was sent; an older frame is not its own
    deadline: float
    waiters: list[Future] = field(default_factory=list)
    call: Future | None = None
    has_frame: bool = False


class Capturer:
    """One request is out at a time, so a frame that follows it can belong to no other."""

    def __init__(self, node: Node, settings: Callable[[], CaptureSettings]) -> None:
        self.node, self.settings = node, settings
        self.client: Any = None
        self.request: Request | None = None
        self.waiters: list[Future] = []
        self.due = self.looked = 0.0
        self.trouble = ""

    def close(self) -> None:
        self.answer(
            self.waiters + (self.request.waiters if self.request else []),
            "the node was deactivated",
        )
        if self.client:
            self.node.destroy_client(self.client)

    def answer(self, waiters: list[Future], failure: str) -> None:
        for waiter in waiters:
            waiter.set_result((False, f"unknown: {failure}"))

    def connect(self) -> None:
        """The service's type is the driver's own, so it is read from the graph."""
        name = self.node.resolve_service_name(self.settings().capture_service)
        for kind in dict(self.node.get_service_names_and_types()).get(name, [])[:1]:
            package, _, member = kind.split("/")
            try:
                self.client = self.node.create_client(
                    getattr(import_module(f"{package}.srv"), member), name
                )
            except (ImportError, AttributeError):
                self.trouble = (
                    f"{name} is a {kind}, which cannot be imported: source the driver's workspace"
                )
            else:
                self.trouble = ""

    def ask(self) -> Future:
        self.waiters.append(waiter := Future())
        self.tick(0)
        return waiter

    def claim(self, stamp: int) -> list[Future]:
        """Those who wait for the frame that has just arrived."""
        if not self.request or self.request.has_frame or stamp < self.request.stamp:
            return []
        waiters, self.request.waiters, self.request.has_frame = self.request.waiters, [], True
        self.trouble = ""
        return waiters

    def settle(self, request: Request) -> None:
        replied = request.call is None or request.call.done()
        reply = request.call.result() if request.call and replied else None
        if getattr(reply, "error_code", 0) or not getattr(reply, "success", True):
            detail = getattr(reply, "error_description", "") or getattr(reply, "message", "")
            self.trouble = f"the capture failed: {detail}"
        late = time.monotonic() > request.deadline
        if late and not request.has_frame:
            cause = (
                "no frame stamped after the request came in time; are the clocks in step?"
                if replied
                else "the capture service did not reply"
            )
            self.trouble = self.trouble or cause
            self.answer(request.waiters, self.trouble)
        if late and not replied:
            self.client.remove_pending_request(request.call)
        if late or (replied and request.has_frame):
            self.request = None

    def tick(self, publishers: int) -> None:
        """Timed calls wait for `publishers`, or the first frame would be sent to nobody."""
        settings, now = self.settings(), time.monotonic()
        if settings.capture_service and not self.client and now > self.looked + 0.5:
            self.looked = now
            self.connect()
        if self.request:
            self.settle(self.request)
        ready = self.client is not None and self.client.service_is_ready()
        timed = ready and publishers and settings.capture_rate and now >= self.due
        if not self.request and (self.waiters or timed):
            self.due = max(self.due, now - 0.05) + 1 / settings.capture_rate if timed else self.due
            self.request = Request(
                self.node.get_clock().now().nanoseconds,
                now + settings.capture_timeout,
                self.waiters,
            )
            self.waiters = []
            if ready:
                self.request.call = self.client.call_async(self.client.srv_type.Request())
