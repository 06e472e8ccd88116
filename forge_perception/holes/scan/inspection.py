"""One verdict for a scan, over all its data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.points import as_points
from forge_perception.cloud.timeline import SECOND
from forge_perception.cloud.transforms import apply
from forge_perception.errors import CloudError, PoseError
from forge_perception.holes.detect.side import SET_SIDE, UP, in_camera_frame
from forge_perception.holes.detect.spacing import draw_sample
from forge_perception.holes.inspector import HoleInspector
from forge_perception.holes.result import Hole, Inspection, Reason
from forge_perception.holes.scan.collector import Scan

Lookup = Callable[[str, str, int], Array]  # gives a frame's pose in another, at a stamp
AGREEMENT = 4.0  # sigmas within which two measurements are of one hole


def sensor_sides(scan: Scan, inspector: HoleInspector) -> Array:
    """(K, 3) in the scan's own frame, which is the only one that tells where a camera stood."""
    if scan.toward is not None:
        return scan.toward
    given = inspector.settings.toward_sensor
    if not given and in_camera_frame(draw_sample(as_points(scan.points))):
        raise CloudError(f"the scan lies in front of its frame's origin: {SET_SIDE}")
    return np.array([given]) if given else UP


def in_frame(scan: Scan, work_frame: str, lookup: Lookup, inspector: HoleInspector) -> Scan:
    if work_frame in ("", scan.frame) or not len(scan.points):
        return scan
    pose, sides = lookup(work_frame, scan.frame, scan.stamp), sensor_sides(scan, inspector)
    if scan.first_stamp is not None:
        earlier = lookup(work_frame, scan.frame, max(scan.first_stamp, scan.stamp - 5 * SECOND))
        if not np.allclose(pose, earlier, atol=1e-5):
            raise PoseError(f"the work frame {work_frame} moved in {scan.frame} during the scan")
    valid = np.where(scan.points.any(1, keepdims=True), scan.points, np.nan)
    with np.errstate(invalid="ignore"):
        points = apply(pose, valid)
    return replace(scan, frame=work_frame, points=points, toward=sides @ pose[:3, :3].T)


def is_same_hole(one: Hole, other: Hole) -> bool:
    doubt = AGREEMENT * np.hypot(one.radius_sigma, other.radius_sigma)
    near = np.linalg.norm(one.center - other.center) < one.radius / 2
    return bool(near and abs(one.radius - other.radius) < doubt)


def inspect_scan(
    inspector: HoleInspector, scan: Scan, work_frame: str, lookup: Lookup, **overrides: Any
) -> tuple[Scan, Inspection]:
    """The points that the verdict is of, in the work frame, and their holes."""
    if scan.error:
        raise CloudError(scan.error)
    if scan.pieces:
        return inspect_pieces(inspector, scan, work_frame, lookup, **overrides)
    scan = in_frame(scan, work_frame, lookup, inspector)
    overrides |= {} if scan.speed is None else {"speed": scan.speed, "handedness": "right"}
    inspection = inspector.inspect(scan.points, toward=scan.toward, passes=scan.passes, **overrides)
    if scan.dropped:
        lost = f"{scan.dropped} of {scan.profiles} profiles were dropped"
        inspection = replace(inspection, reason=f"{inspection.reason}; {lost}")
    return scan, inspection


def inspect_pieces(
    inspector: HoleInspector, scan: Scan, work_frame: str, lookup: Lookup, **overrides: Any
) -> tuple[Scan, Inspection]:
    """Each surface is judged alone first: laid over one another, one could fill another's hole."""
    judged = [
        inspect_scan(inspector, each, work_frame, lookup, **overrides) for each in scan.pieces
    ]
    # One surface without the pattern may only have passed beside the holes.
    failed = [
        k
        for k, (_, each) in enumerate(judged)
        if each.verdict == "fail" and each.code != Reason.WRONG_PART
    ]
    if failed or all(each.verdict == "pass" for _, each in judged):
        number = failed[0] if failed else len(judged) - 1
        piece, inspection = judged[number]
        reason = f"{inspection.reason}; in surface {number + 1} of {len(judged)}"
        return replace(piece, stamp=scan.stamp), replace(inspection, reason=reason)
    pieces = [piece for piece, _ in judged]
    if len({piece.frame for piece in pieces}) > 1:
        raise CloudError("the scan's surfaces are in different frames: set work_frame")
    joined = replace(
        scan,
        frame=pieces[0].frame,
        points=np.concatenate([piece.points for piece in pieces]),
        toward=np.unique(np.vstack([sensor_sides(piece, inspector) for piece in pieces]), axis=0),
        passes=tuple(size for piece in pieces for size in piece.passes or (piece.size,)),
        pieces=(),
    )
    joined, whole = inspect_scan(inspector, joined, work_frame, lookup, **overrides)
    for hole in (hole for _, each in judged for hole in each.holes):
        if not any(is_same_hole(hole, other) for other in whole.holes):
            place = " ".join(f"{each * 1e3:.1f}" for each in hole.center)
            raise CloudError(f"the scan's surfaces disagree about the hole at {place} mm")
    return joined, replace(whole, reason=f"{whole.reason}; in {len(judged)} surfaces together")
