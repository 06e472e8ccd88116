"""One scan's data: its surfaces, and its profiles, each placed with the pose at its stamp."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.points import MAX_POINTS
from forge_perception.cloud.timeline import SECOND
from forge_perception.cloud.transforms import apply, unit
from forge_perception.cycles.scans import PAUSE, Ticket

MIN_STEP = 1.5e-5  # m; a profile nearer than this to the last one repeats it
MOTION = 0.001  # m that the sensor must move within a pause to count as moving
MIN_TRAVEL = 0.003
MAX_DROPPED = 0.2  # share of profiles without a pose past which a scan fails
MAX_TRACK = 1_000_000
MAX_SURFACES = 64
HALF_LINE = 0.1  # m; motion is judged at the line's ends, so that a turn counts too


@dataclass(frozen=True)
class Scan:
    """A finished scan. One with an `error` has no points, and gets no verdict on its part."""

    stamp: int  # of the surface, or of the last profile
    frame: str
    points: Array = field(default_factory=lambda: np.empty((0, 3), np.float32))
    error: str = ""
    first_stamp: int | None = None
    toward: Array | None = None  # (K, 3), the sensor's z axes
    passes: tuple[int, ...] = ()
    speed: float | None = None
    track: tuple[tuple[int, int, Array], ...] = ()  # see Collector.track
    profiles: int = 0
    dropped: int = 0  # profiles that came and could not be placed
    pieces: tuple["Scan", ...] = ()  # in place of `points`, where it has several surfaces
    ticket: Ticket = field(default_factory=Ticket)

    @property
    def size(self) -> int:
        return len(self.points) + sum(piece.size for piece in self.pieces)


class Collector:
    def __init__(self, commanded: bool, may_be_idle: bool = False) -> None:
        self.ticket: Ticket | None = None  # of a scan that a call has ended
        self.commanded = commanded  # by start_scan, so that no pause ends it
        self.may_be_idle = may_be_idle  # a sensor that stands and streams is no failed scan
        self.waiting: list[tuple[int, int, Array]] = []  # stamp, arrival and points
        self.surfaces: list[Scan] = []
        self.began = 0, 0  # the stamp and the arrival of the first profile in motion
        self.delivered = self.has_points = False
        self.error = self.drop_cause = ""
        self.profiles = self.dropped = self.count = 0
        self.first_stamp = self.stamp = self.moved_at = 0
        # Untouched pages cost nothing, and a finished scan then needs no copy.
        self.points = np.empty((MAX_POINTS, 3), np.float32)
        self.track: list[tuple[int, int, Array]] = []  # stamp, points so far and pose, each MOTION
        self.last_ends = self.anchor = [math.inf] * 6

    def add(self, stamp: int, now: int, points: Array) -> None:
        if not self.profiles:
            self.first_stamp, self.began = stamp, (stamp, now)
        self.has_points |= bool(len(points))
        self.profiles, self.stamp = self.profiles + 1, max(stamp, self.stamp)
        self.waiting.append((stamp, now, points))

    def add_surface(self, surface: Scan) -> None:
        if len(self.surfaces) == MAX_SURFACES:
            self.error = f"the scan is past the limit of {MAX_SURFACES} surfaces"
        elif sum(each.size for each in self.surfaces) + surface.size + self.count > MAX_POINTS:
            self.error = f"the scan is past the limit of {MAX_POINTS:,} points"
        else:
            self.surfaces.append(surface)

    def drop(self, count: int, cause: str) -> None:
        self.dropped += count
        self.drop_cause = cause if count else self.drop_cause

    def place(self, stamp: int, arrived: int, points: Array, pose: Array) -> None:
        arm = HALF_LINE * pose[:3, 0]
        ends = [*(pose[:3, 3] + arm).tolist(), *(pose[:3, 3] - arm).tolist()]
        if math.dist(ends, self.anchor) > MOTION:
            self.anchor, self.moved_at = ends, stamp
            self.began = (stamp, arrived) if len(self.track) == 1 else self.began
            if not self.error:  # a failed scan still follows the motion, to find its own end
                self.track.append((stamp, self.count, pose))
        standing = stamp - self.moved_at > (PAUSE if len(self.track) > 1 else SECOND // 4)
        if self.error or standing or math.dist(ends, self.last_ends) < MIN_STEP:
            return
        if self.count + len(points) > MAX_POINTS or len(self.track) > MAX_TRACK:
            self.error = f"the scan is past the limit of {MAX_POINTS:,} points"
            return
        self.last_ends = ends
        self.points[self.count : self.count + len(points)] = apply(pose, points)
        self.count += len(points)

    @property
    def travelled(self) -> bool:
        return len(self.track) * MOTION > MIN_TRAVEL

    @property
    def idle(self) -> bool:
        lost = self.dropped > MAX_DROPPED * self.profiles
        return self.may_be_idle and not (self.travelled or lost or self.error)

    def failure(self) -> str:
        if not (self.has_points or self.dropped):
            return "the clouds of the scan were empty, or had no valid point"
        if self.dropped > MAX_DROPPED * self.profiles:
            return f"{self.dropped} of {self.profiles} profiles were dropped: {self.drop_cause}"
        if not self.travelled:
            return "the sensor did not move in the work frame: does that frame move with it?"
        return "" if self.count else "no profile had a valid point"

    def scan(self, frame: str) -> Scan:
        """`frame` is the one that the profiles were placed in."""
        pieces = self.surfaces + ([self.assembled(frame)] if self.profiles else [])
        last = max(pieces, key=lambda piece: piece.stamp, default=Scan(0, frame))
        whole = Scan(last.stamp, last.frame, profiles=self.profiles, dropped=self.dropped)
        if error := self.error or next((piece.error for piece in pieces if piece.error), ""):
            return replace(whole, error=error)
        return last if len(pieces) == 1 else replace(whole, pieces=tuple(pieces))

    def assembled(self, frame: str) -> Scan:
        if error := self.error or self.failure():
            return Scan(self.stamp, frame, error=error)
        stamps, starts, poses = (np.array(column) for column in zip(*self.track, strict=True))
        steps = np.diff(poses[:, :3, 3], axis=0)
        lengths = np.linalg.norm(steps, axis=1)
        headings, heading, ends = unit(steps + 1e-12), unit(steps[0] + 1e-12), []
        breaks = np.diff(stamps) > max(SECOND // 5, 10 * np.median(np.diff(stamps)))
        for k, own in enumerate(headings):
            if own @ heading < 0.5 or breaks[k]:
                heading = own
                ends.append(starts[k + breaks[k]])
        sides = [poses[0, :3, 2]]
        for side in poses[:, :3, 2]:
            if max(side @ other for other in sides) < 0.94:
                sides.append(side)
        return Scan(
            self.stamp,
            frame,
            self.points[: self.count],
            first_stamp=self.first_stamp,
            toward=np.array(sides),
            passes=tuple(np.diff([0, *ends, self.count]).tolist()),
            speed=min(
                float(np.median(lengths / np.maximum(abs(np.diff(stamps)), 1))) * SECOND, 5.0
            ),
            track=tuple(self.track),
            profiles=self.profiles,
            dropped=self.dropped,
        )
