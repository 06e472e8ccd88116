"""ROS 1 and ROS 2 bags, without ROS."""

import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import yaml
from rosbags.highlevel import AnyReader, AnyReaderError
from rosbags.typesys import Stores, get_typestore

from forge_perception.cloud.frames import TF_WAIT, RecordedFrames
from forge_perception.cloud.mcap_file import McapFile
from forge_perception.cloud.timeline import stamp_of
from forge_perception.errors import CloudError

TF_TOPICS = ("/tf", "/tf_static")


class RosbagsFile:
    """A ROS 1 bag, an SQLite file or a compressed bag's folder, with the methods of `McapFile`."""

    def __init__(self, path: Path) -> None:
        self.reader = AnyReader([path], default_typestore=get_typestore(Stores.ROS2_JAZZY))
        self.reader.open()
        self.types = {n: info.msgtype for n, info in self.reader.topics.items() if info.msgcount}

    def close(self) -> None:
        self.reader.close()

    def messages(self, topics: list[str]) -> Iterator[tuple[str, int, Any]]:
        connections = [each for each in self.reader.connections if each.topic in topics]
        for connection, recorded, data in self.reader.messages(connections) if connections else ():
            yield connection.topic, recorded, self.reader.deserialize(data, connection.msgtype)


def storage_files(folder: Path) -> list[Path]:
    """In the order of recording. metadata.yaml may be missing, cut off, or name no storage."""
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError):
        content = yaml.safe_load((folder / "metadata.yaml").read_bytes())
        metadata = content["rosbag2_bagfile_information"]
        if str(metadata.get("compression_mode")).lower() in ("file", "message"):
            return [folder]
        if names := metadata["relative_file_paths"]:
            return [folder / Path(name).name for name in names]
    return sorted(
        (each for each in folder.iterdir() if each.suffix in (".mcap", ".db3")),
        key=lambda each: [int(number) for number in re.findall(r"\d+", each.stem)],
    )


def cause_of(error: Exception) -> str:
    """rosbags words its own errors for users; those of the decoders beneath it say nothing."""
    if isinstance(error, AnyReaderError | CloudError):
        return str(error).rstrip(".")
    return getattr(error, "strerror", None) or "its data cannot be decoded"


class Bag:
    def __init__(self, path: Path) -> None:
        self.path = path

    def __enter__(self) -> "Bag":
        self.files: list[McapFile | RosbagsFile] = []
        with ExitStack() as stack:
            for path in storage_files(self.path) if self.path.is_dir() else [self.path]:
                if not path.exists():
                    raise CloudError(f"{path}: no such file")
                try:
                    file = (McapFile if path.suffix.lower() == ".mcap" else RosbagsFile)(path)
                except Exception as error:  # each storage format has errors of its own
                    cure = "; if it was cut off, run `rosbag reindex`" * (path.suffix == ".bag")
                    raise CloudError(
                        f"{path}: cannot be opened as a bag ({cause_of(error)}){cure}"
                    ) from error
                self.files.append(file)
                stack.callback(file.close)
            self.opened = stack.pop_all()
        if not self.files:
            raise CloudError(f"{self.path}: is a folder, and holds no bag")
        return self

    def __exit__(self, *_: object) -> None:
        self.opened.close()

    def topic(self, message_type: str, wanted: str, option: str) -> str:
        """The topic that was asked for, or else the only one of that type."""
        found = sorted(
            {name for file in self.files for name, own in file.types.items() if own == message_type}
        )
        if wanted in found or (not wanted and len(found) == 1):
            return wanted or found[0]
        kind = message_type.rsplit("/", 1)[1]
        if not found:
            cut = [each.path for each in self.files if isinstance(each, McapFile) and each.is_cut]
            cure = f" before it is cut off; try `mcap recover {cut[0]} -o out.mcap`" if cut else ""
            raise CloudError(f"{self.path}: has no {kind} messages{cure}")
        raise CloudError(
            f"{self.path}: choose one of its {kind} topics with {option}: {', '.join(found)}"
        )

    def cloud_topic(self, wanted: str) -> str:
        return self.topic("sensor_msgs/msg/PointCloud2", wanted, "--topic")

    def pose_topic(self, wanted: str) -> str:
        return self.topic("geometry_msgs/msg/PoseStamped", wanted, "--pose-topic")

    def messages(self, topics: list[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, time of recording and message, in the order of that time."""
        try:
            for file in self.files:
                yield from file.messages(topics)
        except Exception as error:
            raise CloudError(f"{self.path}: is damaged ({cause_of(error)})") from error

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
