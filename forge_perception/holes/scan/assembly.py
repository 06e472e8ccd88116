"""Messages to scans, for the node and for a bag's replay. `cycles` says which scan each is for."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.codec import decode
from forge_perception.cloud.frames import Frames
from forge_perception.cloud.timeline import JUMP, SECOND, stamp_of
from forge_perception.cloud.units import looks_like_mm
from forge_perception.cycles.order import StampOrder
from forge_perception.cycles.scans import PAUSE, ScanCycles, Ticket
from forge_perception.errors import CloudError
from forge_perception.holes.scan.collector import Collector, Scan
from forge_perception.holes.scan.sensor_track import SensorTrack
from forge_perception.holes.settings import ScanSettings
from forge_perception.jit import njit
from forge_perception.settings import UNITS

POSE_WAIT = SECOND  # that a profile waits for its pose
BLANK_WAIT = SECOND // 20  # for the next profile, which would show an empty message to be one
MAX_WAITING = 20_000
MAX_PROFILE_POINTS = 20_000


@njit(cache=True, nogil=True)
def valid_points(points: Array) -> tuple[Array, float, float]:
    """Those that are finite and not zero-filled, with their spread along x and along y."""
    kept = np.empty((len(points), 3), np.float32)
    total, x_low, y_low, x_high, y_high = 0, np.inf, np.inf, -np.inf, -np.inf
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        if 0 < abs(x) + abs(y) + abs(z) < 1e30:
            kept[total, 0], kept[total, 1], kept[total, 2] = x, y, z
            total += 1
            x_low, x_high, y_low, y_high = (
                min(x_low, x),
                max(x_high, x),
                min(y_low, y),
                max(y_high, y),
            )
    return kept[:total], x_high - x_low, y_high - y_low


class ScanAssembler:
    """`now` is when something arrived, in ns. `part` is what scans are judged as at first."""

    def __init__(
        self,
        settings: ScanSettings,
        frames: Callable[[], Frames],
        part: Any = None,
        steady: Callable[[], float] = time.monotonic,
    ) -> None:
        self.settings = settings
        self.track = SensorTrack(settings, frames)
        self.offset = round(settings.time_offset * SECOND)
        self.cycles = ScanCycles(self.begin, self.end, part, steady)
        self.order = StampOrder()  # of the surfaces that are scans of their own
        self.open: Collector | None = None
        self.closing: list[Collector] = []
        self.finished: list[Scan] = []
        self.profile_at: int | None = None  # when the last profile arrived, and its stamp
        self.profile_stamp = 0
        self.blank: tuple[Scan, int] | None = None  # a message with no valid point, and when
        valid_points(np.zeros((1, 3), np.float32))

    def add_cloud(self, message: Any, now: int) -> None:
        stamp, frame = stamp_of(message), message.header.frame_id
        streaming = self.profile_at is not None and abs(now - self.profile_at) < PAUSE
        try:
            whole = Scan(stamp, frame, decode(message, UNITS[self.settings.unit]))
            line, length = self.as_profile(whole.points)
        except CloudError as error:
            whole, line, length = Scan(stamp, frame, error=str(error)), None, 0.0
        lost_profile = bool(whole.error and self.open and streaming)
        if not self.cycles.admits(stamp + self.offset, now, line is not None or lost_profile):
            return
        if line is not None:
            if len(line) or streaming or not self.hold_blank(whole, now):
                self.add_line(stamp, frame, line, now, streaming)
            if self.open and looks_like_mm(length):
                self.open.error = (
                    f"a profile is {length:.0f} m long: its unit is probably mm, not m"
                )
        elif self.open and lost_profile:
            self.open.profiles += 1
            self.open.drop(1, whole.error)
        else:
            self.add_whole(whole, now)

    def hold_blank(self, blank: Scan, now: int) -> bool:
        """A line that meets nothing is normal in a stream of them; alone, it is a bad cloud."""
        held = self.blank[0] if self.blank else None
        follows = held and held.size == blank.size and 0 < blank.stamp - held.stamp < BLANK_WAIT
        if follows or self.cycles.window or self.settings.input_mode == "profile":
            return False
        self.release_blank()
        self.blank = blank, now
        return True

    def add_line(self, stamp: int, frame: str, line: Array, now: int, streaming: bool) -> None:
        if self.blank:
            (first, came), self.blank = self.blank, None
            self.add_profile(first.stamp, frame, line[:0], came, streaming)
        self.add_profile(stamp, frame, line, now, streaming)

    def as_profile(self, points: Array) -> tuple[Array | None, float]:
        """A profile's valid points and its length; None for a surface."""
        mode = self.settings.input_mode
        if len(points) > MAX_PROFILE_POINTS and mode == "profile":
            raise CloudError(f"a profile is past the limit of {MAX_PROFILE_POINTS:,} points")
        if len(points) > MAX_PROFILE_POINTS or mode == "surface":
            return None, 0.0
        line, length, depth = valid_points(np.require(points, np.float32, ["C", "W"]))
        return None if mode == "auto" and len(line) and depth > 1e-3 * length else line, length

    def add_profile(self, stamp: int, frame: str, line: Array, now: int, streaming: bool) -> None:
        if self.open and self.open.profiles and stamp < self.open.stamp - JUMP:
            self.open.error = "the profiles' stamps jumped back during the scan"
        if self.open and not self.open.commanded and not -JUMP <= stamp - self.open.stamp <= PAUSE:
            self.close()
        if not self.open and self.settings.auto_scan and len(line):
            unbroken = streaming and abs(stamp - self.profile_stamp) < PAUSE
            self.open = Collector(False, unbroken)
        self.profile_at, self.profile_stamp = now, stamp
        if len(line):
            self.track.follow(frame)
        if self.open:
            self.open.add(stamp, now, line)

    def release_blank(self) -> None:
        if self.blank:
            (scan, came), self.blank = self.blank, None
            self.add_whole(scan, came)

    def add_whole(self, scan: Scan, now: int) -> None:
        """A surface, or a refusal."""
        self.release_blank()
        if self.open and self.open.commanded:
            self.open.add_surface(scan)
            return
        if not scan.error and (stale := self.order.check(scan.stamp, now, scan.points)):
            scan = Scan(scan.stamp, scan.frame, error=stale)
        ticket = self.cycles.ticket_at(scan.stamp + self.offset, now)
        self.finished.append(replace(scan, ticket=ticket))

    def begin(self) -> None:
        """Whatever was being collected is dropped."""
        self.release_blank()
        self.open = Collector(True)

    def end(self, ticket: Ticket, error: str) -> None:
        if self.open:
            self.open.ticket, self.open.error = ticket, self.open.error or error
        self.close()

    def close(self) -> None:
        if self.open:
            self.closing.append(self.open)
        self.open = None

    def abandon(self, cause: str) -> None:
        """Answers every call that waits."""
        tickets = [each.ticket for each in self.closing if each.ticket]
        self.cycles.abandon(cause, tickets + [scan.ticket for scan in self.finished])

    def place(self, collector: Collector, now: int) -> None:
        """Places the profiles whose poses have come, and drops those that have waited too long."""
        if not collector.waiting:
            return
        stamps, arrivals = np.array([each[:2] for each in collector.waiting], np.int64).T
        stamps += self.offset
        due = (stamps <= self.track.timeline.newest) | (abs(now - arrivals) > POSE_WAIT)
        due[:-MAX_WAITING] = True
        ready = len(due) if due.all() else int(due.argmin())
        if not ready:
            return
        poses, known = self.track.at(stamps[:ready])
        if not known.all():
            collector.drop(int((~known).sum()), self.track.why_unknown(int(stamps[known.argmin()])))
        batch, collector.waiting = collector.waiting[:ready], collector.waiting[ready:]
        for (stamp, arrived, line), pose in compress(zip(batch, poses, strict=True), known):
            collector.place(stamp, arrived, line, pose)
            paused = stamp - collector.moved_at > PAUSE
            if paused and collector is self.open and not collector.commanded:
                collector.may_be_idle = True
                self.close()

    def advance(self, now: int) -> list[Scan]:
        """Call it often. Returns the scans that have ended since the last call."""
        self.cycles.advance(now, self.track.timeline.newest)
        if self.blank and abs(now - self.blank[1]) > 2 * BLANK_WAIT:
            self.release_blank()
        if collector := self.open:
            self.place(collector, now)
            if collector.error and not collector.commanded:
                self.deliver(collector)  # a refusal does not wait for the scan's end
            if self.open and not collector.commanded and abs(now - (self.profile_at or 0)) > PAUSE:
                self.close()
        for collector in self.closing:
            self.place(collector, now)
        while self.closing and not self.closing[0].waiting:
            self.deliver(self.closing.pop(0))
        finished, self.finished = self.finished, []
        return finished

    def deliver(self, collector: Collector) -> None:
        if not (collector.delivered or collector.idle):
            stamp, arrived = collector.began
            ticket = collector.ticket or self.cycles.ticket_at(stamp + self.offset, arrived)
            self.finished.append(replace(collector.scan(self.track.frame), ticket=ticket))
        collector.delivered = True
