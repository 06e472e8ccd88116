"""The edge offset, the time offset and the hand-eye pose, each from scans of one hole."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import rigid, turn, unit
from forge_perception.errors import CloudError
from forge_perception.holes.inspector import HoleInspector
from forge_perception.holes.result import Hole
from forge_perception.holes.scan.collector import Scan

SIZE_MATCH = 0.001  # m by which a hole may miss the diameter that it is sought by
MIN_TURN = np.radians(4)  # of the orientations' spread about every axis


@dataclass(frozen=True)
class Observation:
    """The reference hole in one pass."""

    hole: Hole
    pose: Array  # (4, 4) of the sensor as it crossed the hole
    velocity: Array  # m/s


def reference_hole(holes: list[Hole], diameter: float | None) -> Hole:
    near = [
        hole for hole in holes if diameter is None or abs(hole.diameter - diameter) < SIZE_MATCH
    ]
    if len(near) != 1:
        sizes = ", ".join(f"{hole.diameter * 1e3:.2f}" for hole in holes) or "none"
        raise CloudError(f"exactly one hole must be of the given --diameter; found, in mm: {sizes}")
    return near[0]


def edge_offset(holes: list[Hole], diameter: float, reference_sigma: float) -> tuple[float, float]:
    """What to add to a radius, and its uncertainty. The holes were measured with no offset."""
    radii = np.array([hole.radius for hole in holes])
    own = np.mean([hole.radius_sigma for hole in holes])
    scatter = radii.std(ddof=1) if len(radii) > 2 else own
    return float(diameter / 2 - radii.mean()), float(
        np.hypot(scatter / np.sqrt(len(radii)), reference_sigma / 2)
    )


def observations(inspector: HoleInspector, scan: Scan) -> list[list[Observation]]:
    """For each pass of a scan of profiles that shows a hole, its holes."""
    if scan.error or not scan.track:
        raise CloudError(
            scan.error or "the bag holds whole surfaces, and this needs profiles with poses"
        )
    stamps, starts, poses = (np.array(column) for column in zip(*scan.track, strict=True))
    found = []
    ends = np.cumsum(scan.passes)
    for first, last in zip(ends - scan.passes, ends, strict=True):
        own = np.flatnonzero((starts >= first) & (starts < last))
        if len(own) < 10 or last - first < 5000:
            continue
        seen = []
        for hole in inspector.inspect(scan.points[first:last], toward=poses[own[0], :3, 2]).holes:
            ahead = np.einsum("ij,ij->i", hole.center - poses[own, :3, 3], poses[own, :3, 1])
            k = int(np.clip(abs(ahead).argmin(), 3, len(own) - 4))
            before, after = own[k - 3], own[k + 3]
            velocity = (poses[after, :3, 3] - poses[before, :3, 3]) / (
                (stamps[after] - stamps[before]) * 1e-9
            )
            seen.append(Observation(hole, poses[own[k]], velocity))
        if seen:
            found.append(seen)
    return found


def time_correction(passes: list[list[Observation]]) -> tuple[float, Array]:
    """Seconds to add to the time offset, and residuals in metres. Late stamps drag a hole along."""
    rates, shifts = [], []
    for index, forward in enumerate(passes):
        for backward in passes[index + 1 :]:
            if unit(forward[0].velocity) @ unit(backward[0].velocity) < -0.5:
                for one in forward:
                    other = min(
                        backward,
                        key=lambda each: float(np.linalg.norm(each.hole.center - one.hole.center)),
                    )
                    if abs(other.hole.diameter - one.hole.diameter) < SIZE_MATCH / 4:
                        rates.append(one.velocity - other.velocity)
                        shifts.append(other.hole.center - one.hole.center)
    if not rates:
        raise CloudError("no hole was seen in both a forward and a backward pass")
    rate, shift = np.array(rates), np.array(shifts)
    correction = float(np.median((rate * shift).sum(1) / np.square(rate).sum(1)))
    return correction, np.linalg.norm(shift - correction * rate, axis=1)


def hand_eye_correction(seen: list[Observation]) -> tuple[Array, Array]:
    """The transform (4, 4) to append to the hand-eye pose, and each residual in metres.

    A wrong pose moves the hole by a different amount in each orientation; the right one brings all
    observations to one point. The step is linear, so it is repeated on scans assembled anew.
    """
    if len(seen) < 5:
        raise CloudError(f"the hole was seen in {len(seen)} passes, and 5 or more are needed")
    rotations = np.array([each.pose[:3, :3] for each in seen])
    if np.linalg.svd(np.concatenate(rotations - rotations.mean(0)))[1][-1] < MIN_TURN * np.sqrt(
        len(seen)
    ):
        raise CloudError(
            "the passes' orientations are too alike: tilt the tool about two axes, "
            "by 15 degrees or more"
        )
    rows = []
    for each, rotation in zip(seen, rotations, strict=True):
        local = (each.hole.center - each.pose[:3, 3]) @ rotation
        local -= (
            local[1] / (each.velocity @ rotation[:, 1]) * (each.velocity @ rotation)
        )  # onto the laser plane
        rows.append(np.hstack([rotation, rotation @ np.cross(np.eye(3), local).T, -np.eye(3)]))
    design, centers = np.concatenate(rows), np.concatenate([each.hole.center for each in seen])
    if (
        np.sqrt(np.diag(np.linalg.pinv(design.T @ design, 1e-14)))[3:6].max() > 150
        or np.linalg.matrix_rank(design, 1e-6) < 9
    ):
        raise CloudError(
            "the hole crossed the same spot in every pass: "
            "vary its place along the line and in range"
        )
    step = np.linalg.lstsq(design, -centers, rcond=None)[0]
    return rigid(turn(*step[3:6]), step[:3]), np.linalg.norm(
        (design @ step + centers).reshape(-1, 3), axis=1
    )
