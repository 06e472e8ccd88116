"""A second look at whatever has come to lie beside a calibrated die.

Down among the clutter PBNet cannot tell a billet from a bracket, and on the die's face it can. So a
new object is shown to it again as if it lay there.
"""

import numpy as np

from forge_perception.arrays import Array
from forge_perception.forging.architecture import Label
from forge_perception.forging.die import Die
from forge_perception.forging.plan import Plan, clusters, face_pitch
from forge_perception.forging.scene import MIN_AREA
from forge_perception.forging.view import View

MAX_HEIGHT = 0.12  # m over the ground; what is higher hangs there, as tongs do


def restaged(view: View, labels: Array, die: Die) -> tuple[Array, Array] | None:
    """The rows of a new object off the die, and a scene that ends with them, moved onto its face.

    None if there is no such object, or if a workpiece is on the die.
    """
    sample = view.points.take(view.sample, 0)
    pitch = face_pitch(sample)

    forging = sample[labels[view.sample] == Label.FORGING]
    if np.count_nonzero(die.is_over_impression(forging)) * pitch**2 > MIN_AREA:
        return None
    new = sample[die.is_new(sample)]
    groups = clusters(new, 0.01 + 1.5 * pitch)
    if not groups or len(groups[0]) * pitch**2 < MIN_AREA:
        return None
    body = new[groups[0]]
    ground = np.percentile(die.plan.read(die.heights, body, np.inf), 25)
    if (
        ground > -0.005
        or np.percentile(body[:, 2], 90) > ground + MAX_HEIGHT
        or die.is_over_impression(body).any()
    ):
        return None
    plan = Plan.around(body, pitch / 2, 2 * pitch)
    outline = plan.clearance(body) < pitch
    rows = np.flatnonzero(plan.read(outline, view.points, False))
    rows = rows[die.is_new(view.points[rows])]
    shift = np.append(die.nearest(body).centroid - body[:, :2].mean(0), -ground)
    rest = sample[~plan.read(outline, sample - shift, False) & ~plan.read(outline, sample, False)]
    return rows, np.concatenate([rest, view.points[rows] + shift]).astype(np.float32)
