"""Where the profile sensor was, from a pose topic or from TF, as one timeline."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from forge_perception.arrays import Array
from forge_perception.cloud.frames import STATIC, Frames
from forge_perception.cloud.timeline import SECOND, PoseTimeline, pose_of, stamp_of
from forge_perception.cloud.transforms import from_pose, rigid, to_pose
from forge_perception.cloud.units import looks_like_mm
from forge_perception.errors import PoseError
from forge_perception.holes.settings import ScanSettings


class SensorTrack:
    """TF is copied into the timeline as it comes, because tf2 would bridge any gap in silence."""

    def __init__(self, settings: ScanSettings, frames: Callable[[], Frames]) -> None:
        self.settings, self.frames = settings, frames
        self.by_topic = settings.pose_source == "topic"
        self.timeline = PoseTimeline()
        self.frame = "" if self.by_topic else settings.work_frame or "base"
        self.sensor_frame: str | None = None
        self.mount = from_pose(settings.hand_eye) if self.by_topic else rigid()
        self.recent: deque[int] = deque(maxlen=1000)  # TF's stamps, from before the chain was whole
        self.trouble = "no pose has come on the pose topic" if self.by_topic else "TF is silent"

    def add_pose(self, message: Any) -> None:
        try:
            pose = pose_of(message.pose.position, message.pose.orientation)
            if looks_like_mm(max(map(abs, pose[:3]))):
                raise PoseError(f"poses are in metres, and {pose[:3]} looks like millimetres")
            if message.header.frame_id == self.sensor_frame != "":
                self.timeline = PoseTimeline()
                raise PoseError("the poses' frame is the sensor's own, and so moves with it")
        except PoseError as error:
            self.trouble = str(error)
            return
        if message.header.frame_id != self.frame:
            self.frame, self.timeline = message.header.frame_id, PoseTimeline()
        self.timeline.add(stamp_of(message), pose)
        self.trouble = ""

    def follow(self, sensor_frame: str) -> None:
        known, self.sensor_frame = self.sensor_frame, sensor_frame
        if sensor_frame != known and not self.by_topic:
            self.timeline = PoseTimeline()
            self.transforms_came(())

    def transforms_came(self, stamps: Iterable[int]) -> None:
        if self.by_topic:
            return
        if not self.timeline.stamps:
            self.recent.extend(stamps)
        if self.sensor_frame is None:
            return
        try:
            stamp, pose = self.frames().lookup(self.frame, self.sensor_frame, None)
            if stamp == STATIC:
                raise PoseError(
                    f"the work frame {self.frame} moves with the sensor {self.sensor_frame}"
                )
        except PoseError as error:
            self.trouble = str(error)
            return
        for earlier in sorted(set(self.recent)):
            with suppress(PoseError):
                self.timeline.add(
                    earlier,
                    to_pose(
                        self.frames().lookup(self.frame, self.sensor_frame, earlier)[1]
                    ).tolist(),
                )
        self.recent.clear()
        self.timeline.add(stamp, to_pose(pose).tolist())
        self.trouble = ""

    def at(self, stamps: Array) -> tuple[Array, Array]:
        """The sensor's poses (N, 4, 4), and which of them are known."""
        poses, known = self.timeline.at(stamps, int(self.settings.max_pose_gap * SECOND))
        return from_pose(poses) @ self.mount, known

    def why_unknown(self, stamp: int) -> str:
        if self.trouble or not self.timeline.stamps:
            return self.trouble
        if stamp > self.timeline.newest:
            return (
                f"the newest pose is {(stamp - self.timeline.newest) / SECOND:.2f} s older "
                "than the profile"
            )
        if stamp < self.timeline.stamps[0]:
            return (
                f"the oldest pose is {(self.timeline.stamps[0] - stamp) / SECOND:.2f} s newer "
                "than the profile"
            )
        return f"the poses have a gap of more than {self.settings.max_pose_gap:g} s"
