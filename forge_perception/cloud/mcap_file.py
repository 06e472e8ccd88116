"""An MCAP file of ROS 1 or ROS 2 messages, whole or cut off. rosbags needs a whole ROS 2 one."""

import io
import logging
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from mcap.reader import NonSeekingReader, SeekingReader
from mcap.records import Schema
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from forge_perception.errors import CloudError

MAGIC = b"\x89MCAP0\r\n"  # at both ends


def type_name(schema: Schema | None) -> str:
    """As ROS 2 spells it."""
    return schema.name.replace("/msg/", "/").replace("/", "/msg/") if schema else ""


def decoder(schema: Schema, encoding: str) -> Callable[[bytes], Any]:
    name = type_name(schema)
    if encoding == "cdr":  # the standard types are alike in every distribution
        return partial(get_typestore(Stores.ROS2_JAZZY).deserialize_cdr, typename=name)
    if encoding != "ros1":
        raise CloudError(f"its {name} messages are in {encoding}, not in an encoding of ROS")
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(schema.data.decode(errors="replace"), name))
    return partial(store.deserialize_ros1, typename=name)


class McapFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.decoders: dict[int, Callable[[bytes], Any]] = {}
        with path.open("rb") as file:
            if not MAGIC.startswith(file.read(8)):  # the last file of a split bag may be empty
                raise CloudError("it is no MCAP file")
            file.seek(max(file.seek(0, io.SEEK_END) - 8, 8))
            self.is_cut = file.read() != MAGIC
            file.seek(0)
            summary = None if self.is_cut else SeekingReader(file).get_summary()
        self.is_indexed = bool(summary and summary.chunk_indexes and summary.schemas)
        if self.is_indexed and summary and summary.statistics:
            counts = summary.statistics.channel_message_counts
            channels = [each for each in summary.channels.values() if counts.get(each.id)]
            self.types = {c.topic: type_name(summary.schemas.get(c.schema_id)) for c in channels}
        else:
            self.types = {c.topic: type_name(schema) for schema, c, _ in self.records(None)}
        if self.is_cut:
            logging.getLogger(__name__).warning(
                "%s: its end is missing, so it is read up to its last whole chunk", path
            )

    def records(self, topics: list[str] | None) -> Iterator[Any]:
        """Schema, channel and message. Without an index, they come in the order of writing."""
        with self.path.open("rb") as file:
            reader = (SeekingReader if self.is_indexed else NonSeekingReader)(file, True)
            try:
                yield from reader.iter_messages(topics, log_time_order=self.is_indexed)
            except Exception:  # which error ends a cut file depends on where the cut fell
                if not self.is_cut:
                    raise

    def messages(self, topics: list[str]) -> Iterator[tuple[str, int, Any]]:
        for schema, channel, message in self.records(topics):
            if channel.id not in self.decoders:
                self.decoders[channel.id] = decoder(schema, channel.message_encoding)
            yield channel.topic, message.log_time, self.decoders[channel.id](message.data)

    def close(self) -> None:
        """Nothing stays open between calls."""
