"""`segment`."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cli.batch import Batch, Item, bag_unit, read_file
from forge_perception.cli.options import PASSED, node_params, settings_of
from forge_perception.cloud.bags import Bag
from forge_perception.cloud.codec import decode
from forge_perception.cloud.files import is_bag, write_labeled
from forge_perception.cloud.frames import RecordedFrames
from forge_perception.cloud.timeline import stamp_of
from forge_perception.cloud.transforms import apply
from forge_perception.cycles.order import StampOrder
from forge_perception.forging.messages import segment_message
from forge_perception.forging.result import Reason, Segmentation
from forge_perception.forging.segmenter import Segmenter
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.report.records import Record, segmentation_record, to_json
from forge_perception.settings import UNITS, StreamSettings
from forge_perception.storage import bytes_of, write_together


def draw(path: Path, points: Array, result: Segmentation, classes: tuple[str, ...]) -> None:
    from forge_perception.report.pictures import scene_picture

    with np.errstate(invalid="ignore"):
        placed = apply(result.sensor_pose, points)
    scene_picture(
        path, placed, result.labels, classes, f"{result.state}: {result.reason}", result.workpieces
    )


def segment(options: Namespace) -> int:
    params = node_params(options, "forging_segmenter")
    suffixes = [f".labeled.{options.cloud}", ".scene.png", ".scene.json"]
    batch = Batch(options, suffixes)
    segmenter = Segmenter(settings_of(SegmenterSettings, options, params))
    work_frame = settings_of(StreamSettings, options, params).work_frame

    def from_file(path: Path) -> tuple[Record, Array, Segmentation]:
        cloud, facts = read_file(path, options)
        return facts, cloud.points, segmenter.segment(cloud.points)

    def from_message(
        message: Any, facts: Record, frames: RecordedFrames, stale: str
    ) -> tuple[Record, Array, Segmentation]:
        points = decode(message, UNITS[facts["unit"]])
        result = segment_message(segmenter, message, points, work_frame, frames.pose)
        result = segmenter.withhold(result, Reason.STALE_FRAME, stale) if stale else result
        return (
            facts | {"stamp": stamp_of(message), "frame": message.header.frame_id},
            points,
            result,
        )

    def items(path: Path) -> Iterator[Item]:
        if not is_bag(path):
            yield Item(None, partial(from_file, path))
            return
        with Bag(path) as bag:
            frames, topic, facts = (
                RecordedFrames(),
                bag.cloud_topic(options.topic),
                bag_unit(bag, options, params),
            )
            order = StampOrder()
            clouds = (each for each in bag.with_frames(topic, frames, []) if each[0] == topic)
            for number, (_, recorded, message) in enumerate(clouds, 1):
                stale = order.check(stamp_of(message), recorded, message.data)
                yield Item(number, partial(from_message, message, facts, frames, stale))

    def finish(
        source: str, stem: str, facts: Record, points: Array, result: Segmentation
    ) -> tuple[Record, str, int]:
        record = segmentation_record(result, segmenter, {"source": source} | facts)
        if options.out:
            cloud, picture, data = (options.out / (stem + suffix) for suffix in suffixes)
            label = partial(write_labeled, points=points, labels=result.labels)
            paint = partial(draw, points=points, result=result, classes=segmenter.classes)
            write_together(
                {
                    cloud: bytes_of(label, cloud.suffix),
                    picture: bytes_of(paint, picture.suffix),
                    data: to_json(record).encode(),
                }
            )
        counts = ", ".join(f"{count:,} {name}" for name, count in record["counts"].items())
        lines = [f"  {result.state}: {result.reason}"]
        lines += [
            f"    {name}: {each.state}" + (f" ({each.stage})" if each.stage else "")
            for name, each in result.stations.items()
        ]
        return record, "\n".join([*lines, f"  {counts}"]), PASSED

    return batch.run(items, finish)
