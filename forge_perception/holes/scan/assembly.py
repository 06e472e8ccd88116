"""Messages to scans. It reads no clock of its own, so the node and a bag's replay share it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress, count
from typing import Any

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.codec import decode
from forge_perception.cloud.frames import Frames
from forge_perception.cloud.points import as_points
from forge_perception.cloud.timeline import JUMP, SECOND, stamp_of
from forge_perception.cloud.transforms import apply
from forge_perception.cloud.units import looks_like_mm
from forge_perception.errors import CloudError, PoseError
from forge_perception.holes.detect.side import SET_SIDE, in_camera_frame
from forge_perception.holes.detect.spacing import draw_sample
from forge_perception.holes.inspector import HoleInspector
from forge_perception.holes.result import Inspection
from forge_perception.holes.scan.collector import PAUSE, Collector, Scan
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
    """`now` is when something arrived, in ns on any one clock."""

    def __init__(self, settings: ScanSettings, frames: Callable[[], Frames]) -> None:
        self.settings = settings
        self.track = SensorTrack(settings, frames)
        self.offset = round(settings.time_offset * SECOND)
        self.tickets = count(1)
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
            points = decode(message, UNITS[self.settings.unit])
            line, length = self.as_profile(points)
        except CloudError as error:
            if self.open and streaming:
                self.open.profiles += 1
                self.open.drop(1, str(error))
            else:
                self.add_whole(Scan(0, stamp, frame, error=str(error)))
            return
        if line is None:
            self.add_whole(Scan(0, stamp, frame, points))
            return
        if not (len(line) or streaming or self.settings.input_mode == "profile"):
            # A line that meets nothing is normal in a stream of them; alone, it is a bad cloud.
            held = self.blank[0] if self.blank else None
            if not (
                held and len(held.points) == len(points) and 0 < stamp - held.stamp < BLANK_WAIT
            ):
                self.release_blank()
                self.blank = Scan(0, stamp, frame, points), now
                return
        if self.blank:
            (first, came), self.blank = self.blank, None
            self.add_profile(first.stamp, frame, line[:0], came, streaming)
        self.add_profile(stamp, frame, line, now, streaming)
        if self.open and looks_like_mm(length):
            self.open.error = f"a profile is {length:.0f} m long: its unit is probably mm, not m"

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
            self.open = Collector(next(self.tickets), False, unbroken)
        self.profile_at, self.profile_stamp = now, stamp
        if len(line):
            self.track.follow(frame)
        if self.open:
            self.open.add(stamp, now, line)

    def release_blank(self) -> None:
        if self.blank:
            (scan, _), self.blank = self.blank, None
            self.add_whole(scan)

    def add_whole(self, scan: Scan) -> None:
        """A surface, or a refusal. It answers a `start` that no profile has answered."""
        self.release_blank()
        waiting = self.open if self.open and not self.open.profiles else None
        ticket = next(self.tickets)
        if waiting:
            waiting.ticket, waiting.delivered = ticket, True
        self.finished.append(replace(scan, ticket=ticket))

    def start(self) -> None:
        """Begins a scan that only `finish` ends. Whatever was being collected is dropped."""
        self.open = Collector(next(self.tickets), True)

    def finish(self) -> int | None:
        """Ends the open scan, and gives the ticket under which `advance` will deliver it."""
        if self.open:
            self.open.may_be_idle = False
        return self.close()

    def close(self) -> int | None:
        collector, self.open = self.open, None
        if collector is None:
            return None
        if collector.delivered and collector.profiles and not collector.error:
            collector.ticket, collector.delivered = next(self.tickets), False
        self.closing.append(collector)
        return collector.ticket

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
        for (stamp, _, line), pose in compress(zip(batch, poses, strict=True), known):
            collector.place(stamp, line, pose)
            paused = stamp - collector.moved_at > PAUSE
            if paused and collector is self.open and not collector.commanded:
                collector.may_be_idle = True
                self.close()

    def advance(self, now: int) -> list[Scan]:
        """Call it often. Returns the scans that have ended since the last call."""
        if self.blank and abs(now - self.blank[1]) > 2 * BLANK_WAIT:
            self.release_blank()
        if collector := self.open:
            self.place(collector, now)
            if collector.error and not collector.delivered:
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
            self.finished.append(collector.scan(self.track.frame))
        collector.delivered = True


def sensor_sides(scan: Scan, given: tuple[float, ...]) -> Array:
    """(K, 3) in the scan's own frame, which is the only one that tells where a camera stood."""
    if scan.toward is not None:
        return scan.toward
    if not given and in_camera_frame(draw_sample(as_points(scan.points))):
        raise CloudError(f"the scan lies in front of its frame's origin: {SET_SIDE}")
    return np.array([given or (0.0, 0.0, 1.0)])


def inspect_scan(
    inspector: HoleInspector,
    scan: Scan,
    work_frame: str,
    lookup: Callable[[str, str, int], Array],
    **overrides: Any,
) -> tuple[Scan, Inspection]:
    """The scan in the work frame, and its holes. `lookup` gives a frame's pose in another."""
    if scan.error:
        raise CloudError(scan.error)
    if work_frame and work_frame != scan.frame and len(scan.points):
        pose = lookup(work_frame, scan.frame, scan.stamp)
        if scan.first_stamp is not None and not np.allclose(
            pose,
            lookup(work_frame, scan.frame, max(scan.first_stamp, scan.stamp - 5 * SECOND)),
            atol=1e-5,
        ):
            raise PoseError(f"the work frame {work_frame} moved in {scan.frame} during the scan")
        toward = sensor_sides(scan, inspector.settings.toward_sensor)
        valid = np.where(scan.points.any(1, keepdims=True), scan.points, np.nan)
        with np.errstate(invalid="ignore"):
            scan = replace(
                scan, frame=work_frame, points=apply(pose, valid), toward=toward @ pose[:3, :3].T
            )
    overrides |= {} if scan.speed is None else {"speed": scan.speed, "handedness": "right"}
    inspection = inspector.inspect(scan.points, toward=scan.toward, passes=scan.passes, **overrides)
    if scan.dropped:
        lost = f"{scan.dropped} of {scan.profiles} profiles were dropped"
        inspection = replace(inspection, reason=f"{inspection.reason}; {lost}")
    return scan, inspection
