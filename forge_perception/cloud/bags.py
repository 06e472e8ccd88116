"""ROS 1 and ROS 2 bags, without ROS."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from forge_perception.cloud.frames import TF_WAIT, RecordedFrames
from forge_perception.cloud.timeline import stamp_of
from forge_perception.errors import CloudError

TF_TOPICS = ("/tf", "/tf_static")


class Bag:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __enter__(self) -> "Bag":
        try:
            self.reader = AnyReader([self.path], default_typestore=get_typestore(Stores.ROS2_JAZZY))
            self.reader.open()
        except Exception as error:  # each storage format has errors of its own
            raise CloudError(f"{self.path}: cannot be opened as a bag ({error})") from error
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.close()

    def topic(self, message_type: str, wanted: str, option: str) -> str:
        """The topic that was asked for, or else the only one of that type."""
        found = sorted(
            n
            for n, info in self.reader.topics.items()
            if info.msgtype == message_type and info.msgcount
        )
        if wanted in found or (not wanted and len(found) == 1):
            return wanted or found[0]
        kind = message_type.rsplit("/", 1)[1]
        if not found:
            raise CloudError(f"{self.path}: has no {kind} messages")
        raise CloudError(
            f"{self.path}: choose one of its {kind} topics with {option}: {', '.join(found)}"
        )

    def cloud_topic(self, wanted: str) -> str:
        return self.topic("sensor_msgs/msg/PointCloud2", wanted, "--topic")

    def pose_topic(self, wanted: str) -> str:
        return self.topic("geometry_msgs/msg/PoseStamped", wanted, "--pose-topic")

    def messages(self, topics: list[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, time of recording and message, in the order of that time."""
        connections = [each for each in self.reader.connections if each.topic in topics]
        try:
            for connection, recorded, data in (
                self.reader.messages(connections) if connections else ()
            ):
                yield connection.topic, recorded, self.reader.deserialize(data, connection.msgtype)
        except Exception as error:
            raise CloudError(f"{self.path}: is damaged ({error})") from error

    def with_frames(
        self, clouds: str, frames: RecordedFrames, others: list[str]
    ) -> Iterator[tuple[str, int, Any]]:
        """Messages of those topics, with TF fed to `frames` and yielded as its stamps.

        Clouds are held back a little, as a live node would wait for their transforms.
        """
        held: deque[tuple[str, int, Any]] = deque()
        for topic, recorded, message in self.messages([clouds, *others, *TF_TOPICS]):
            while held and held[0][1] < recorded - TF_WAIT:
                yield held.popleft()
            if topic == clouds:
                held.append((topic, recorded, message))
            elif topic in TF_TOPICS:
                frames.add(message.transforms, topic == "/tf_static")
                yield topic, recorded, [stamp_of(each) for each in message.transforms]
            else:
                yield topic, recorded, message
        yield from held
