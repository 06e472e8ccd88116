"""Ties each call of `finish_scan` to its own scan's verdict."""

import time

from rclpy.task import Future

from forge_perception.holes.scan.assembly import ScanAssembler

Answer = tuple[bool, str]
QUIET = 0.04  # s without a profile after the call that show none to be on its way
MAX_GRACE = 0.5


class ScanRequests:
    def __init__(self, assembler: ScanAssembler) -> None:
        self.assembler = assembler
        self.call: tuple[Future, int, float] | None = None  # its reply, stamp and time
        self.replies: dict[int, Future] = {}  # by ticket
        self.recent: dict[int, Answer] = {}  # a surface may be answered before the call comes

    def finish(self, now: int) -> Future:
        self.call = self.call or (Future(), now, time.monotonic())
        return self.call[0]

    def is_due(self, last_arrival: float) -> bool:
        """A call can overtake the profiles that were sent before it, so it waits for those."""
        if self.call is None:
            return False
        (_, stamp, called), now, scan = self.call, time.monotonic(), self.assembler.open
        expecting = scan is not None and not (scan.profiles or scan.delivered)
        quiet = now - max(last_arrival, called) > QUIET and not expecting
        return quiet or self.assembler.profile_stamp > stamp or now - called > MAX_GRACE

    def end_scan(self) -> None:
        if self.call:
            reply, self.call = self.call[0], None
            ticket = self.assembler.finish()
            if ticket is None:
                reply.set_result((False, "error: no scan is open; call start_scan first"))
            elif ticket in self.recent:
                reply.set_result(self.recent[ticket])
            else:
                self.replies[ticket] = reply

    def settle(self, ticket: int, answer: Answer) -> None:
        self.recent = dict([*self.recent.items(), (ticket, answer)][-16:])
        if reply := self.replies.pop(ticket, None):
            reply.set_result(answer)

    def abandon(self) -> None:
        for reply in [*self.replies.values(), *(self.call or ())[:1]]:
            reply.set_result((False, "error: the node was deactivated"))
        self.replies, self.call = {}, None
