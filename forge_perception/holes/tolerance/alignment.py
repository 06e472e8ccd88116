"""Which measured hole is which nominal one, and where that puts the part."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import align, apply, axes_about, rigid, unit
from forge_perception.errors import ForgeError
from forge_perception.holes.result import Hole, Nominal

GATE = 0.003  # m from its nominal place within which a hole is that hole
TIE = 0.0004  # m; alignments whose misfits differ by less cannot be told apart
BASES = 40
LEVER = 0.002  # m along each normal, which fixes the roll about a row of holes


class AlignmentError(ForgeError):
    """The nominal pattern fits the measured holes nowhere, or in more than one way."""


@dataclass(frozen=True)
class Alignment:
    pose: Array  # (4, 4) of the part in the scan's frame
    matches: Array  # for each nominal, the index of its hole, or -1


@dataclass(frozen=True)
class Pattern:
    centers: Array
    normals: Array
    diameters: Array

    @classmethod
    def of(cls, holes: list[Hole] | list[Nominal]) -> "Pattern":
        return cls(
            *(
                np.array([getattr(h, key) for h in holes])
                for key in ("center", "normal", "diameter")
            )
        )

    def frame(self, first: int, second: int) -> Array:
        """At one hole, with z along its normal and x toward another."""
        z, toward = self.normals[first], self.centers[second] - self.centers[first]
        x = toward - (toward @ z) * z
        axes = np.column_stack([unit(x), np.cross(z, unit(x)), z]) if x.any() else axes_about(z)
        return rigid(axes, self.centers[first])

    def anchors(self, rows: Array) -> Array:
        return np.concatenate([self.centers[rows], self.centers[rows] + LEVER * self.normals[rows]])


def guesses(nominal: Pattern, measured: Pattern) -> list[Array]:
    """Poses that put a pair of nominals on a pair of holes, far apart ones first."""
    alike = (
        abs(nominal.diameters[:, None] - measured.diameters)
        < 0.001 + 0.15 * nominal.diameters[:, None]
    )
    if len(nominal.centers) == 1:
        back = np.linalg.inv(nominal.frame(0, 0))
        return [measured.frame(k, k) @ back for k in np.flatnonzero(alike).tolist()]
    lengths, spans = (cdist(each.centers, each.centers) for each in (nominal, measured))
    known = alike.any(0)
    spans = np.triu(spans * np.outer(known, known) * (spans < lengths.max() + GATE))
    poses, uses, bases = [], np.zeros(len(spans)), 0
    for flat in np.argsort(-spans, axis=None)[: np.count_nonzero(spans)]:
        a, b = divmod(int(flat), len(spans))
        if max(uses[a], uses[b]) >= (4 if len(spans) < 30 else 1):
            continue
        pairs = np.argwhere(
            (abs(lengths - spans[a, b]) < GATE) & np.outer(alike[:, a], alike[:, b]) & (lengths > 0)
        )
        poses += [measured.frame(a, b) @ np.linalg.inv(nominal.frame(i, j)) for i, j in pairs]
        uses[[a, b]] += len(pairs) > 0
        bases += len(pairs) > 0
        if bases >= BASES or (bases >= 4 and len(poses) > 200):
            break
    return poses


def fit_part(nominal: Pattern, measured: Pattern, matches: Array) -> Array:
    """Least squares over the matched holes, less any that lies far further off than the rest."""
    rows = np.flatnonzero(matches >= 0)
    pose = align(nominal.anchors(rows), measured.anchors(matches[rows]))
    misses = np.linalg.norm(
        apply(pose, nominal.centers[rows]) - measured.centers[matches[rows]], axis=1
    )
    rows = rows[misses <= max(2.5 * np.median(misses), TIE / 4)]
    return align(nominal.anchors(rows), measured.anchors(matches[rows]))


def find_alignment(nominals: list[Nominal], holes: list[Hole], hint: Array | None) -> Alignment:
    """`hint` (4, 4) is roughly where the part lies; it only chooses among equal fits."""
    if not holes:
        raise AlignmentError("no hole was found, so the nominals cannot be placed")
    nominal, measured = Pattern.of(nominals), Pattern.of(holes)
    tree = cKDTree(measured.centers)

    def match(pose: Array, gate: float) -> tuple[Array, Array]:
        distances, nearest = tree.query(apply(pose, nominal.centers))
        closest = np.full(len(holes), np.inf)
        np.minimum.at(closest, nearest, distances)
        return np.where(
            (distances < gate) & (distances == closest[nearest]), nearest, -1
        ), distances

    needed = max(min(2, len(nominals)), min(3, len(nominals) - 1))
    fits: dict[bytes, tuple[float, float, Alignment]] = {}
    for rough in {
        (m := match(pose, 2 * GATE)[0]).tobytes(): m for pose in guesses(nominal, measured)
    }.values():
        if (rough >= 0).sum() < needed:
            continue
        matches = match(fit_part(nominal, measured, rough), GATE)[0]
        if (found := matches >= 0).sum() >= needed:
            pose = fit_part(nominal, measured, matches)
            misses = np.hypot(match(pose, GATE)[1], nominal.diameters - measured.diameters[matches])
            misfit = float(np.square(np.minimum(misses[found], GATE)).sum())
            fits[matches.tobytes()] = (
                misfit + (~found).sum() * GATE**2,
                misfit,
                Alignment(pose, matches),
            )
    if not fits:
        raise AlignmentError(
            f"the nominal pattern is not among the {len(holes)} holes found: is it the right part, "
            "scanned from the nominals' +z side?"
        )
    cost, misfit, _ = min(fits.values(), key=lambda fit: fit[0])
    tied = [
        fit for own, _, fit in fits.values() if own - cost <= max(TIE**2, min(misfit, GATE**2 / 2))
    ]
    if len(tied) > 1 and hint is not None:
        apart = [
            np.linalg.norm(apply(fit.pose, nominal.centers) - apply(hint, nominal.centers))
            for fit in tied
        ]
        tied = [
            fit for fit, distance in zip(tied, apart, strict=True) if distance <= 2 * min(apart)
        ]
    if len(tied) > 1:
        raise AlignmentError(
            f"the nominal pattern fits in {len(tied)} ways: "
            "add a hole that breaks its symmetry, or "
            "set part_pose"
        )
    return tied[0]


def on_datums(
    alignment: Alignment, nominals: list[Nominal], holes: list[Hole], datums: list[int]
) -> Alignment:
    """Keeps the best fit's plane; the first datum gives the origin, the second the direction."""
    for datum in datums:
        if alignment.matches[datum] < 0:
            raise AlignmentError(f"datum hole {nominals[datum].name} was not found")
    normal = nominals[datums[0]].normal
    drawn = Pattern(np.array([nominals[k].center for k in datums]), normal[None], np.empty(0))
    centers = np.array([holes[alignment.matches[k]].center for k in datums])
    found = Pattern(centers, (alignment.pose[:3, :3] @ normal)[None], np.empty(0))
    return Alignment(found.frame(0, 1) @ np.linalg.inv(drawn.frame(0, 1)), alignment.matches)
