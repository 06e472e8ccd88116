"""Which frame answers a request for a capture.

A driver serves one call at a time. It stamps and publishes a frame when the capture has ended, even
one that failed, and then replies. So a frame stamped after our call may still be another client's,
of an earlier scene; ours is the last before the reply, which may overtake it on the way.

`now` is on the clock of the stamps. Waits are timed on `steady`, which no simulation pauses.
"""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from forge_perception.cloud.timeline import SECOND
from forge_perception.cycles.answers import Reply, answer
from forge_perception.cycles.order import StampOrder
from forge_perception.cycles.settings import CaptureSettings

OVERTAKING = 1.0  # s after a reply in which its frame is still awaited
SHORTEST_CAPTURE = SECOND // 20, SECOND // 4  # bounds on what is assumed of any camera


@dataclass
class Frame:
    """A frame to judge. With a `stale` or a `failure` text, it gets labels and no state."""

    data: Any
    stale: str = ""
    failure: str = ""
    replies: list[Reply] = field(default_factory=list)


@dataclass
class Request:
    stamp: int  # when the driver was called; an older frame is not its own
    deadline: float
    replies: list[Reply]
    repeated: bool = False  # the driver has served us since the controller asked
    called: bool = False
    replied: tuple[int, float] | None = None  # by both clocks
    failure: str = ""
    stale: str = ""  # why a frame that came did not count
    held: Frame | None = None  # the newest frame, until the reply says what it is
    stamps: list[int] = field(default_factory=list)  # of the last two frames

    @property
    def has_frame(self) -> bool:
        return bool(self.stamps) and self.stamps[-1] >= self.stamp

    @property
    def has_last_frame(self) -> bool:
        """Whether the reply followed the newest frame too soon for a capture in between."""
        if not (self.has_frame and self.replied):
            return False
        took = self.stamps[-1] - max([self.stamp, *self.stamps[:-1]])
        low, high = SHORTEST_CAPTURE
        return self.replied[0] - self.stamps[-1] < min(max(took // 2, low), high)


class Captures:
    """One request is out at a time. Each frame that is added goes to `judge`, once."""

    def __init__(
        self,
        settings: Callable[[], CaptureSettings],
        judge: Callable[[Frame], None],
        steady: Callable[[], float] = time.monotonic,
    ) -> None:
        self.settings, self.judge, self.steady = settings, judge, steady
        self.order = StampOrder()
        self.request: Request | None = None
        self.waiting: list[Reply] = []  # for the next request
        self.failed: deque[tuple[int, int, str]] = deque(maxlen=64)  # from, until and why
        self.due = 0.0
        self.trouble = ""

    def ask(self, reply: Reply) -> None:
        self.waiting.append(reply)

    def add_frame(self, data: Any, stamp: int, now: int, content: Any = ()) -> None:
        failure = next((why for start, end, why in self.failed if start <= stamp <= end), "")
        frame, request = Frame(data, self.order.check(stamp, now, content), failure), self.request
        if request is None:
            self.judge(frame)
        elif frame.stale:
            request.stale = frame.stale
            self.judge(frame)
        else:
            if request.held:
                self.judge(request.held)
            request.held, request.stamps = frame, [*request.stamps[-1:], min(stamp, now)]
        self.settle(now)

    def add_reply(self, request: Request, error: str | None, now: int) -> None:
        """`error` is the driver's own text, or None if the capture succeeded."""
        request.replied = now, self.steady()
        if error is not None:
            self.fail(request, f"the capture failed: {error}", now)
        self.settle(now)

    def fail(self, request: Request, cause: str, now: int) -> None:
        self.trouble = request.failure = cause
        self.failed.append((request.stamp, now, cause))
        self.refuse(request.replies, cause)

    def refuse(self, replies: list[Reply], cause: str) -> None:
        while replies:
            replies.pop(0)(answer("unknown", cause))

    def settle(self, now: int) -> None:
        """Ends the request, if its frame is known or its time is up."""
        if not (request := self.request):
            return
        late = self.steady() > request.deadline
        overdue = request.replied is not None and self.steady() > request.replied[1] + OVERTAKING
        if request.called and not request.replied:
            if late:
                self.fail(request, "the capture service did not reply", now)
                self.end(request)
        elif request.failure:
            if request.has_last_frame or overdue:
                self.end(request)
        elif not request.replies and (request.held or request.stale):
            self.trouble = ""
            self.end(request)
        elif request.held and request.has_frame:
            shared = request.called and self.settings().shared_camera and not request.repeated
            if request.has_last_frame or not shared:
                self.trouble, request.held.replies = "", request.replies
                self.end(request)
            elif overdue:  # whatever the driver stamps from now on was taken after our first call
                self.end(request)
                self.begin(request.replies, now).repeated = True
        elif late:
            cause = request.stale or "are the clocks in step?"
            self.trouble = f"no frame stamped after the request came in time; {cause}"
            self.refuse(request.replies, self.trouble)
            self.end(request)

    def end(self, request: Request) -> None:
        self.request = None
        if request.held:
            request.held.failure = request.held.failure or request.failure
            self.judge(request.held)

    def begin(self, replies: list[Reply], now: int) -> Request:
        self.request = Request(now, self.steady() + self.settings().capture_timeout, replies)
        return self.request

    def advance(self, now: int, can_call: bool, timed: bool = True) -> Request | None:
        """Call it often. Returns a request for which the driver is to be called now.

        Without a driver to call, the camera is taken to stream.
        """
        self.settle(now)
        rate, steady = self.settings().capture_rate, self.steady()
        timed = timed and can_call and rate > 0 and steady >= self.due
        if not self.request and (self.waiting or timed):
            self.due = max(self.due, steady - 0.05) + 1 / rate if timed else self.due
            self.begin(self.waiting, now)
            self.waiting = []
        if self.request and can_call and not self.request.called:
            self.request.called, self.request.stamp = True, now
            return self.request
        return None

    def close(self, cause: str) -> None:
        self.refuse(self.waiting + (self.request.replies if self.request else []), cause)
        self.waiting, self.request = [], None
