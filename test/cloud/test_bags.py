from argparse import Namespace

import numpy as np
import pytest
import recordings
from mcap.writer import CompressionType, IndexType, Writer
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from forge_perception import read_cloud
from forge_perception.cli.batch import bag_unit
from forge_perception.cloud.bags import Bag
from forge_perception.cloud.codec import decode
from forge_perception.cloud.files import clouds_in
from forge_perception.errors import CloudError

CLOUDS = np.random.default_rng(5).random((24, 100, 3), np.float32)
KIND = "sensor_msgs/msg/PointCloud2"


def write_mcap(path, clouds=CLOUDS, first=0, ros1=False, **options):
    store = get_typestore(Stores.ROS1_NOETIC) if ros1 else recordings.STORE
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=4000, **options)
        writer.start("ros1" if ros1 else "ros2")
        text = store.generate_msgdef(KIND, ros_version=2 - ros1)[0].encode()
        name, encoding = (KIND.replace("/msg", ""), "ros1") if ros1 else (KIND, "cdr")
        schema = writer.register_schema(name, "ros1msg" if ros1 else "ros2msg", text)
        channel = writer.register_channel("/cloud", encoding, schema)
        for time, points in enumerate(clouds, first):
            message = recordings.cloud(points)
            message.header.seq = time
            data = (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, KIND)
            writer.add_message(channel, time, bytes(data), time)
        writer.finish()
    return path


def clouds_of(path):
    with Bag(path) as bag:
        return [decode(message) for *_, message in bag.messages([bag.cloud_topic("")])]


@pytest.mark.parametrize("ros1", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": CompressionType.LZ4},
        {"use_chunking": False},
        {"index_types": IndexType.NONE},
        {"use_statistics": False},
        {"repeat_channels": False, "repeat_schemas": False},
    ],
)
def test_an_mcap_of_either_ros_opens(tmp_path, ros1, options):
    path = write_mcap(tmp_path / "a.mcap", ros1=ros1, **options)
    np.testing.assert_array_equal(clouds_of(path), CLOUDS)


@pytest.mark.parametrize("zeros", [0, 4096])
@pytest.mark.parametrize("compression", [CompressionType.NONE, CompressionType.ZSTD])
def test_a_cut_mcap_gives_its_whole_messages_and_says_so(tmp_path, caplog, compression, zeros):
    path = write_mcap(tmp_path / "a.mcap", compression=compression)
    content, counts = path.read_bytes(), []
    for length in [*range(6000, len(content), 1777), len(content) - 1]:
        path.write_bytes(content[:length] + bytes(zeros))
        counts.append(len(found := clouds_of(path)))
        np.testing.assert_array_equal(found, CLOUDS[: len(found)])
    assert counts == sorted(counts)
    assert counts[0] < 6 < counts[-1] == 24
    assert "its end is missing" in caplog.text
    path.write_bytes(content[:500])
    with pytest.raises(CloudError, match="mcap recover"):
        clouds_of(path)


def test_damage_within_a_whole_mcap_is_an_error(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", compression=CompressionType.NONE)
    path.write_bytes(path.read_bytes().replace(CLOUDS[9].tobytes(), CLOUDS[8].tobytes()))
    with pytest.raises(CloudError, match="damaged"):
        clouds_of(path)


def test_a_split_recording_without_metadata_is_one_bag(tmp_path):
    (folder := tmp_path / "run").mkdir()
    for k in range(12):
        write_mcap(folder / f"run_{k}.mcap", CLOUDS[2 * k : 2 * k + 2], 2 * k)
    (folder / "run_12.mcap").touch()
    assert clouds_in(tmp_path) == [folder]
    np.testing.assert_array_equal(clouds_of(folder), CLOUDS)
    np.testing.assert_array_equal(read_cloud(folder).points, CLOUDS[0])


@pytest.mark.parametrize("storage", list(rosbag2.StoragePlugin))
@pytest.mark.parametrize("change", ["no storage id", "empty", "cut", "FILE", "MESSAGE"])
def test_a_folder_opens_whatever_its_metadata(tmp_path, storage, change):
    writer = rosbag2.Writer(tmp_path / "run", version=8, storage_plugin=storage)
    if change.isupper():
        writer.set_compression(rosbag2.CompressionMode[change], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/cloud", KIND, typestore=recordings.STORE)
        for time, points in enumerate(CLOUDS):
            data = recordings.STORE.serialize_cdr(recordings.cloud(points), KIND)
            writer.write(connection, time, data)
    text = (metadata := tmp_path / "run/metadata.yaml").read_text()
    nameless = text.replace(f"identifier: {storage.name.lower()}", "identifier: ''")
    assert nameless != text
    metadata.write_text(
        {"no storage id": nameless, "empty": "", "cut": text[:90]}.get(change, text)
    )
    np.testing.assert_array_equal(clouds_of(tmp_path / "run"), CLOUDS)


@pytest.mark.parametrize(("scale", "unit"), [(0.001, "m"), (1, "mm")])
def test_short_profiles_tell_their_unit_by_the_widest(tmp_path, scale, unit):
    lines = [np.linspace([0, 0, 5], [width, 0, 5], 100) * scale for width in (2, 10, 40, 3)]
    with Bag(write_mcap(tmp_path / "a.mcap", lines)) as bag:
        assert bag_unit(bag, Namespace(unit=None, topic=""), {})["unit"] == unit
