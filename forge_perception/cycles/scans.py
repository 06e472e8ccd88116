"""Which data belongs to a scan, when it has all come, and which part it shows.

`now` is on the clock of the stamps. Waits are timed on `steady`, which no simulation pauses.
"""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from forge_perception.cloud.timeline import JUMP, SECOND
from forge_perception.cycles.answers import Reply, answer
from forge_perception.cycles.settings import FinishSettings

PAUSE = 2 * SECOND  # without a profile, after which a stream of them has ended
QUIET = 0.04  # s without data that show none to be on its way
CAUGHT_UP = SECOND // 10  # profiles that reach this near to the call do not lag behind it
RUN_OUT = SECOND // 4  # of poses after the last profile, as when the arm brakes, that is no lag
STALL = 20  # s of silence that are taken for a stall, for each s that they lag beyond that
AHEAD = 10 * SECOND  # of our clock, from which a stamp is on another
DELAY = 60 * SECOND  # behind it, likewise


@dataclass
class Ticket:
    """The part that a scan is judged as, and those who wait for its verdict."""

    part: Any = None
    replies: list[Reply] = field(default_factory=list)


@dataclass
class Call:
    """The call that ends a scan: `finish`, or a `start` that discards it and leaves no reply."""

    stamp: int
    time: float
    settings: FinishSettings
    ticket: Ticket
    newest_pose: int = 0  # at the call: poses that come later may have stalled with the profiles


@dataclass
class Window:
    """A commanded scan, from `start` until its data has come."""

    start: int
    owed: int  # surfaces of the scan before that never came, and may yet
    call: Call | None = None
    surfaces: set[int] = field(default_factory=set)  # their stamps
    has_profiles: bool = False
    newest: int = 0
    arrived: float = 0.0
    lag: float = 0.0  # s from the newest data's stamp to its arrival
    rejected: str = ""  # why data that came was not taken
    clock_jumped: bool = False

    def is_complete(self, call: Call, steady: float) -> bool:
        silence = steady - self.arrived
        if silence < QUIET or steady - call.time < 1.5 * self.lag + QUIET:
            return False
        if self.has_profiles:
            reached = min(max(self.newest, call.newest_pose), self.newest + RUN_OUT)
            return silence > min(STALL * (call.stamp - CAUGHT_UP - reached), PAUSE) / SECOND
        # A driver may stamp a surface when it sends it, so one that is owed looks like our own.
        return len(self.surfaces) >= call.settings.min_surfaces + self.owed

    def shortfall(self, call: Call) -> str:
        """For a scan that can wait no longer."""
        within = f"within {call.settings.finish_timeout:g} s of finish_scan"
        if self.has_profiles:
            lagging = self.newest <= call.stamp - CAUGHT_UP and self.arrived > call.time
            return f"the profiles did not catch up {within}" if lagging else ""
        if not self.surfaces:
            return "; ".join(filter(None, (f"no profile or surface came {within}", self.rejected)))
        if len(self.surfaces) < call.settings.min_surfaces:
            return (
                f"only {len(self.surfaces)} of {call.settings.min_surfaces} surfaces came {within}"
            )
        return ""


class ScanCycles:
    """Calls `begin` when a commanded scan starts, and `end` with its ticket and any error."""

    def __init__(
        self,
        begin: Callable[[], None],
        end: Callable[[Ticket, str], None],
        part: Any = None,
        steady: Callable[[], float] = time.monotonic,
    ) -> None:
        self.begin, self.end, self.steady = begin, end, steady
        self.window: Window | None = None
        self.starts: list[Reply] = []  # wait for the scan before to end
        self.past: deque[tuple[int, int]] = deque(maxlen=64)  # the stamps that those scans spanned
        self.parts: deque[tuple[int, Any]] = deque([(0, part)], maxlen=1000)  # each since when
        self.owed, self.owed_until = 0, 0.0  # surfaces that may yet come, and hold up a start
        self.last_was_profile = False
        self.clock = 0
        self.rejected = 0  # clouds that belonged to no scan

    def set_part(self, part: Any, now: int) -> None:
        self.follow_clock(now)
        self.parts.append((now, part))

    def ticket_at(self, stamp: int, arrived: int) -> Ticket:
        """For an automatic scan, which shows the part that was named when it began."""
        began = stamp if 0 <= arrived - stamp < DELAY else arrived
        named = (part for since, part in reversed(self.parts) if since <= began)
        return Ticket(next(named, self.parts[0][1]))

    def start(self, now: int, reply: Reply, settings: FinishSettings) -> None:
        """While the scan before waits for its data, so does this reply: no two scans overlap."""
        self.follow_clock(now)
        self.starts.append(reply)
        if (window := self.window) and not window.call:
            window.call = Call(now, self.steady(), settings, Ticket())
            if window.has_profiles or len(window.surfaces) >= settings.min_surfaces:
                self.close(window, window.call, now, "")
        self.open_if_asked(now)

    def open_if_asked(self, now: int, text: str = "scanning") -> None:
        if self.window or not self.starts or (self.owed and self.steady() < self.owed_until):
            return
        owed = 0 if self.owed_until else self.owed  # one that we have waited for is given up
        self.owed_until = 0.0
        # Where the sensor's clock is ahead, what an earlier scan took is stamped after `now`.
        self.window = Window(max(now, self.past[-1][1] + 1 if self.past else 0), owed)
        self.begin()
        while self.starts:
            self.starts.pop(0)((True, text))

    def finish(self, now: int, reply: Reply, settings: FinishSettings) -> None:
        self.follow_clock(now)
        ticket = Ticket(self.parts[-1][1])
        if self.window and not self.window.call:
            ticket.replies.append(reply)
            self.window.call = Call(now, self.steady(), settings, ticket)
            return
        cause = "no scan is open; call start_scan first, and again after a restart of the node"
        if not self.window:
            self.end(ticket, cause)  # what is left of a scan must not pass as an automatic one
            self.owed = 0 if self.last_was_profile else settings.min_surfaces
            self.owed_until = self.steady() + settings.finish_timeout
        reply(answer("error", cause))

    def admits(self, stamp: int, now: int, is_profile: bool) -> bool:
        """Whether data that has just come is for the open scan, or else for an automatic one."""
        self.follow_clock(now)
        self.last_was_profile = is_profile
        # A surface may be stamped after the call, when it is sent. A profile is then past the end.
        window, call = self.window, self.window and self.window.call
        if window and call and is_profile and call.stamp < min(stamp, now) and stamp < now + AHEAD:
            self.close(window, call, now, "" if window.has_profiles else window.shortfall(call))
        if not (window := self.window):
            self.owed = max(self.owed - (not is_profile), 0)
            late = any(start <= stamp <= end for start, end in self.past)
            self.rejected += late
            return not late
        if not window.start <= stamp < now + AHEAD:
            self.rejected += 1
            window.rejected = (
                f"data came stamped {(window.start - stamp) / SECOND:.3f} s before start_scan"
                if stamp < window.start
                else f"data came stamped {(stamp - now) / SECOND:.0f} s in the future"
            ) + ": it is of an earlier part, or the clocks are not in step"
            return False
        if is_profile:
            window.has_profiles = True
        else:
            window.surfaces.add(stamp)
        if stamp >= window.newest:
            window.newest, window.lag = stamp, max(now - stamp, 0) / SECOND
        window.arrived = self.steady()
        return True

    def advance(self, now: int, newest_pose: int) -> None:
        """Call it often, after handing on the data that has come."""
        self.follow_clock(now)
        if (window := self.window) and (call := window.call):
            call.newest_pose = call.newest_pose or newest_pose
            if window.clock_jumped or window.is_complete(call, self.steady()):
                self.close(window, call, now, "")
            elif self.steady() - call.time > call.settings.finish_timeout:
                self.close(window, call, now, window.shortfall(call))
        self.open_if_asked(now)

    def abandon(self, cause: str, ended: list[Ticket]) -> None:
        """Answers every call that waits, with those of scans that have ended and are not judged."""
        tickets = ended + ([self.window.call.ticket] if self.window and self.window.call else [])
        for reply in [reply for ticket in tickets for reply in ticket.replies] + self.starts:
            reply(answer("error", cause))

    def follow_clock(self, now: int) -> None:
        set_back, self.clock = now < self.clock - JUMP, now
        if set_back:
            self.past.clear()
            self.parts = deque([(0, self.parts[-1][1])], self.parts.maxlen)
            if self.window:
                self.window.clock_jumped = True

    def close(self, window: Window, call: Call, now: int, error: str) -> None:
        self.window = None
        missing = max(call.settings.min_surfaces - len(window.surfaces), 0)
        self.owed = 0 if window.has_profiles else missing
        if window.clock_jumped:
            error = "the clock was set back during the scan"
        else:
            self.past.append((window.start, max(call.stamp, window.newest)))
        if call.ticket.replies:
            self.end(call.ticket, error)
        else:
            self.open_if_asked(now, "scanning; an unfinished scan was discarded")
