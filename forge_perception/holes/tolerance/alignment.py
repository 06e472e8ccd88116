"""Which measured hole is which nominal one: every placement of the part that has to be weighed."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import align, apply, rigid
from forge_perception.holes.tolerance.hypotheses import GATE, Pattern, alike, pair_poses, rank_poses

TIE = 0.0002  # m; placements whose misfits differ by less cannot be told apart
LEVER = 0.002  # m along each normal, which fixes the roll about a row of holes
MAX_PLACEMENTS = (16, 400)  # that are fitted, for the largest and for small patterns
MAX_WORK = 32_000  # placements times nominals


@dataclass(frozen=True)
class Placement:
    pose: Array  # (4, 4) of the part in the scan's frame
    matches: Array  # for each nominal, the index of its hole, or -1
    misfit: float  # m², summed over the matched holes' places and diameters

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.matches >= 0))

    @property
    def cost(self) -> float:
        return self.misfit + (len(self.matches) - self.count) * GATE**2


@dataclass(frozen=True)
class PoseBound:
    """Where the user says that the part lies, and how far off that may be."""

    pose: Array
    offset: float  # m, at the middle of the pattern
    angle: float

    def admits(self, poses: Array, middle: Array) -> Array:
        offsets = poses[:, :3, :3] @ middle + poses[:, :3, 3] - apply(self.pose, middle)
        traces = np.einsum("kij,ij->k", poses[:, :3, :3], self.pose[:3, :3])
        near = np.linalg.norm(offsets, axis=1) <= self.offset
        return np.asarray(near & (traces >= 1 + 2 * np.cos(self.angle) - 1e-9))

    def distances(self, poses: Array, pattern: Pattern) -> Array:
        """The root mean square, over the holes, from where this pose puts them."""
        places = np.column_stack([pattern.centers, np.ones(len(pattern))])
        change = (poses - self.pose)[:, :3]
        squares = np.einsum("kij,jl,kil->k", change, places.T @ places / len(pattern), change)
        return np.asarray(np.sqrt(np.maximum(squares, 0)))


def match(nominal: Pattern, measured: Pattern, pose: Array, gate: float) -> tuple[Array, Array]:
    """Each nominal's own hole or -1, and its distance from the nearest."""
    places = apply(pose, nominal.centers)
    distances, nearest = measured.tree.query(places, distance_upper_bound=gate)
    closest = np.full(len(measured) + 1, np.inf)
    np.minimum.at(closest, nearest, distances)
    own = (distances < gate) & (distances == closest[nearest])
    return np.where(own, nearest, -1), distances


def best_fit(nominal: Pattern, measured: Pattern, matches: Array, start: Array) -> Array:
    """Least squares over the matched holes, less any that lies far further off than the rest."""

    def fit(rows: Array) -> Array:
        drawn, found = nominal.centers[rows], measured.centers[matches[rows]]
        if len(rows) == 1:  # one hole gives no direction
            return rigid(start[:3, :3], found[0] - start[:3, :3] @ drawn[0])
        tips = (
            drawn + LEVER * nominal.normals[rows],
            found + LEVER * measured.normals[matches[rows]],
        )
        return align(np.concatenate([drawn, tips[0]]), np.concatenate([found, tips[1]]))

    def misses(pose: Array) -> Array:
        offsets = apply(pose, nominal.centers[rows]) - measured.centers[matches[rows]]
        return np.asarray(np.linalg.norm(offsets, axis=1))

    rows = np.flatnonzero(matches >= 0)
    first = misses(fit(rows))
    if len(rows) > 2 and first.max() > 2 * TIE:
        # Among a few holes, one that is far out drags the fit too far for it to stand out.
        for worst in np.argsort(-first)[:2]:
            own = misses(pose := fit(np.delete(rows, worst)))
            if own[worst] > max(GATE / 2, 5 * np.delete(own, worst).max()):
                return pose
    return fit(rows[first <= max(2.5 * np.median(first), TIE / 2)])


def refine(nominal: Pattern, measured: Pattern, pose: Array) -> Placement | None:
    for gate in (2 * GATE, GATE):
        matches = match(nominal, measured, pose, gate)[0]
        if not (found := matches >= 0).any():
            return None
        pose = best_fit(nominal, measured, matches, pose)
    offsets = apply(pose, nominal.centers[found]) - measured.centers[matches[found]]
    sizes = nominal.diameters[found] - measured.diameters[matches[found]]
    misses = np.minimum(np.square(offsets).sum(1) + sizes**2, GATE**2)
    return Placement(pose, matches, float(misses.sum()))


def lone_poses(nominal: Pattern, measured: Pattern, bound: PoseBound | None) -> Array:
    """Poses that rest on one hole, which is half of a pattern of two."""
    poses = []
    for row, hole in np.argwhere(alike(nominal.diameters[:, None], measured.diameters)):
        pose = bound.pose if bound else measured.frame(hole) @ np.linalg.inv(nominal.frame(row))
        turned = pose[:3, :3]
        poses.append(rigid(turned, measured.centers[hole] - turned @ nominal.centers[row]))
    return np.reshape(poses, (-1, 4, 4))


def rough_poses(
    nominal: Pattern, measured: Pattern, bound: PoseBound | None, limit: int
) -> tuple[Array, bool]:
    """The poses that are worth a fit, best first, and whether others were left out."""
    swapped, middle = len(measured) < len(nominal), nominal.centers.mean(0)
    small, large = (measured, nominal) if swapped else (nominal, measured)

    def of_part(poses: Array) -> Array:
        return np.linalg.inv(poses) if swapped else poses

    def allowed(poses: Array) -> Array:
        return bound.admits(of_part(poses), middle) if bound else np.ones(len(poses), bool)

    poses = pair_poses(small, large, allowed) if len(small) > 1 else np.empty((0, 4, 4))
    if len(nominal) <= 2:
        lone = of_part(lone_poses(nominal, measured, bound))
        poses = np.concatenate([poses, lone[allowed(lone)]])
    poses, shares = rank_poses(small, large, poses)
    poses = of_part(poses)
    if not bound:
        return poses[:limit], len(poses) > limit
    likely = poses[shares >= 0.5]
    nearest = likely[np.argsort(bound.distances(likely, nominal))[: limit // 2]]
    return np.concatenate([poses[: limit // 2], nearest]), False


def find_placements(
    nominal: Pattern, measured: Pattern, bound: PoseBound | None, partial: bool
) -> tuple[list[Placement], bool]:
    """The best placement and its rivals, and whether there may be more of them.

    A rival fits as well, or is another copy of the pattern with at least half of its holes. In a
    part that has unlisted holes, so is any such placement that is nearer to the given pose.
    """
    total = len(nominal)
    limit = int(np.clip(MAX_WORK // total, *MAX_PLACEMENTS))
    poses, cut_short = rough_poses(nominal, measured, bound, limit)
    fitted = [each for pose in poses if (each := refine(nominal, measured, pose))]
    unique = {each.matches.tobytes(): each for each in fitted}
    ranked = sorted(unique.values(), key=lambda each: each.cost)
    needed = max(min(1 if bound else 2, total), min(3, total - 1, len(measured)))
    needed = min(needed, max(2, (total + 1) // 2)) if bound else needed
    if not (best := next((each for each in ranked if each.count >= needed), None)):
        return [], False
    margin = max(TIE**2, min(best.misfit, GATE**2 / 2))

    def is_rival(other: Placement) -> bool:
        if other.cost - best.cost <= margin and other.count >= needed:
            return True
        own = other.matches[other.matches >= 0]
        is_copy = 2 * len(np.setdiff1d(own, best.matches)) > len(own)
        return 2 * other.count >= total and (is_copy or (partial and bound is not None))

    rivals = [best, *(each for each in ranked if each is not best and is_rival(each))]
    if bound:
        apart = bound.distances(np.array([each.pose for each in rivals]), nominal)
        rivals = [each for each, far in zip(rivals, apart, strict=True) if far <= 2 * apart.min()]
    return rivals, cut_short and is_rival(fitted[-1])
