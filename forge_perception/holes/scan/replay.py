"""A bag's messages through the same assembly as the node's."""

from collections.abc import Iterator

from forge_perception.cloud.bags import Bag
from forge_perception.cloud.frames import RecordedFrames
from forge_perception.cloud.timeline import SECOND
from forge_perception.holes.scan.assembly import ScanAssembler
from forge_perception.holes.scan.collector import Scan
from forge_perception.holes.settings import ScanSettings


def replay_scans(
    bag: Bag, frames: RecordedFrames, settings: ScanSettings, topic: str, pose_topic: str
) -> Iterator[Scan]:
    """A bag holds no service calls, so its scans end at pauses and at its end."""
    assembler = ScanAssembler(settings, lambda: frames)
    clouds = bag.cloud_topic(topic)
    poses = [bag.pose_topic(pose_topic)] if settings.pose_source == "topic" else []
    now = advanced = 0
    for name, recorded, message in bag.with_frames(clouds, frames, poses):
        if name == clouds:
            now = recorded
            assembler.add_cloud(message, now)
        elif name in poses:
            assembler.track.add_pose(message)
        else:
            assembler.track.transforms_came(message)
        if name == clouds and (assembler.finished or now - advanced > SECOND // 50):
            advanced = now
            yield from assembler.advance(now)
    assembler.close()
    yield from assembler.advance(now + 10 * SECOND)
