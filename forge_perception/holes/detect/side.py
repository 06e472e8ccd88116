"""Evidence of which side of a scan the sensor was on."""

import numpy as np

from forge_perception.arrays import Array

UP = np.array([[0.0, 0.0, 1.0]])  # the side that is taken where none is given
FIELD_OF_VIEW = np.radians(35)  # from a 3D camera's axis to the corner of its image
NEAREST = 0.15  # m from a camera at which it measures
SET_SIDE = (
    "set toward_sensor to 0 0 -1 if z points away from the sensor's side, as in a camera's own "
    "frame, or else to 0 0 1"
)


def in_camera_frame(sample: Array) -> bool:
    """Whether the points lie where a camera at the origin, looking along +z, would see them."""
    x, y, z = sample.T
    return bool(np.mean((z > NEAREST) & (np.hypot(x, y) < np.tan(FIELD_OF_VIEW) * z)) > 0.99)
