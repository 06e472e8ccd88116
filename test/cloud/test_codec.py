import struct

import numpy as np
import pytest
from recordings import STORE, cloud, raw_cloud

from forge_perception.cloud.codec import decode
from forge_perception.cloud.points import as_points
from forge_perception.errors import CloudError

XYZ = [("x", 0, 7), ("y", 4, 7), ("z", 8, 7)]


@pytest.mark.parametrize("seed", range(60))
def test_any_layout_decodes_as_struct_packed_it(seed):
    rng = np.random.default_rng(seed)
    big, (height, width) = bool(rng.integers(2)), map(int, rng.integers(1, 6, 2))
    fields, step = [], int(rng.integers(3))
    for name in rng.permutation(["x", "y", "z", "rgb"]):
        fields.append((str(name), step, int(rng.choice([7, 8, 3]))))
        step += {7: 4, 8: 8, 3: 2}[fields[-1][2]] + int(rng.integers(3))
    row_step = width * step + int(rng.integers(9))
    data, truth = bytearray(rng.bytes(height * row_step)), np.empty((height, width, 3))
    for row, column in np.ndindex(height, width):
        for name, offset, datatype in fields:
            value = (
                int(rng.integers(-99, 99))
                if datatype == 3
                else rng.choice([np.nan, -np.inf, 1.5, -row - 0.25])
            )
            code = "<>"[big] + {7: "f", 8: "d", 3: "h"}[datatype]
            struct.pack_into(code, data, row * row_step + column * step + offset, value)
            if name != "rgb":
                truth[row, column, "xyz".index(name)] = value
    message = raw_cloud(fields, data, height, width, step, row_step, big)
    np.testing.assert_allclose(decode(message, 0.001), truth.reshape(-1, 3) / 1000, rtol=1e-6)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw_cloud(XYZ[:2], bytes(24), 1, 2, 12, 24), "x, y and z"),
        (raw_cloud(XYZ, bytes(23), 1, 2, 12, 24), "truncated"),
        (raw_cloud(XYZ, bytes(48), 2, 2, 12, 12), "row_step"),
        (raw_cloud(XYZ, bytes(24), 1, 2, 10, 24), "point_step"),
        (raw_cloud([("x", 0, 9), *XYZ[1:]], bytes(24), 1, 2, 12, 24), "datatype"),
        (raw_cloud([("x", 0, 8), *XYZ[1:]], bytes(24), 1, 2, 12, 24), "overlap"),
        (raw_cloud(XYZ, b"", 40_000, 40_000, 12, 480_000), "limit"),
        (cloud(np.empty((0, 3))), "empty"),
        (cloud(np.full((5, 3), np.nan)), "valid"),
        (cloud(np.zeros((5, 3))), "valid"),
    ],
)
def test_a_bad_cloud_names_its_fault(message, cause):
    with pytest.raises(CloudError, match=cause):
        as_points(decode(message))


def test_zero_filled_points_are_invalid_but_one_at_the_origin_is_not():
    given = np.array([[0, 0, 0], [1, 2, 3], [0, 0, 0.0]])
    assert np.isnan(as_points(given)[:, 0]).tolist() == [True, False, True]
    assert np.isfinite(as_points(given[:2])).all()
    assert np.isfinite(given).all()
    assert given.flags.writeable


def test_a_real_message_with_an_unaligned_field(reference):
    message = STORE.deserialize_cdr(
        (reference / "ros/ros2_pointcloud2_cdr.bin").read_bytes(), "sensor_msgs/msg/PointCloud2"
    )
    points = decode(message)
    assert len(points) == 64_000
    np.testing.assert_array_equal(points[777], struct.unpack_from("<3f", message.data, 777 * 26))
