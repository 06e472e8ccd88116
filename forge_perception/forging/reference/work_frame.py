"""The work frame and the impressions, from the empty die and from where parts were taught in it.

Without a taught part, the middle of the view stands in for one, and the frame is provisional.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import apply, axes_about, fit_plane, rigid, turn, unit
from forge_perception.errors import CloudError
from forge_perception.forging.preprocess.bounding_box import oriented_box
from forge_perception.forging.preprocess.depth_image import DepthImage
from forge_perception.forging.reference.empty_die import local_planes
from forge_perception.forging.reference.height_band import nearest_fill

MAX_VIEW_ANGLE = np.radians(65)
PARALLEL = np.cos(np.radians(10))
CAVITY_DEPTH = 0.001  # m below the face at which the label `cavity` begins
AROUND_PART, AROUND_VIEW = 0.025, 0.12  # m within which the face is sought
MIN_HOLLOW = 3e-4  # m2
LEVELS = 5


@dataclass(frozen=True)
class Relief:
    """The empty die's image, levelled. Every array is (H, W, ...)."""

    points: Array  # z is up; a cell without a point has its nearest one
    level: Array  # whether it lies on a horizontal plane
    band: float  # m that one level's points scatter either way
    cell_area: float  # m2
    rim: int  # cells across the edge of a hollow

    def levels(self, weights: Array) -> list[float]:
        """The heights of the horizontal planes with the most weight, in that order."""
        heights, weights = self.points[self.level, 2], weights[self.level]
        found: list[float] = []
        least = 0.0
        while len(found) < LEVELS and weights.sum() > least:
            bins = ((heights - heights.min()) / self.band).astype(int)
            votes = np.convolve(np.bincount(bins, weights), np.ones(3))[1:-1]
            least = least or votes.max() / 20
            if votes.max() < least:
                break
            own = (abs(bins - votes.argmax()) <= 1) & (weights > 0)
            found.append(float(np.median(heights[own])))
            weights = weights * (abs(heights - found[-1]) > 2 * self.band)
        return found

    def at(self, height: float) -> Array:
        return np.asarray(abs(self.points[..., 2] - height) < self.band)

    def hollows(self, height: float) -> list[Array]:
        """Masks of the regions below that level which it surrounds. A gutter is none."""
        groups = ndimage.label(self.points[..., 2] < height - self.band)[0]
        sizes, face, found = np.bincount(groups.ravel()), self.at(height), []
        for number, box in enumerate(ndimage.find_objects(groups), 1):
            if sizes[number] * self.cell_area < MIN_HOLLOW:
                continue
            inner = zip(box, groups.shape, strict=True)
            if any(s.start <= self.rim or s.stop >= size - self.rim for s, size in inner):
                continue
            box = tuple(slice(s.start - self.rim, s.stop + self.rim) for s in box)
            own = groups[box] == number
            filled = ndimage.binary_fill_holes(own)
            rim = ndimage.maximum_filter(own, 2 * self.rim + 1) & ~own
            inside = sizes[np.setdiff1d(groups[box][filled], [0, number])] * self.cell_area
            if face[box][rim].mean() > 0.65 and not (inside > MIN_HOLLOW).any():
                found.append(groups == number)
        return found

    def recess_floor(self, hollow: Array, parts: Array) -> float | None:
        """The floor's height, if the hollow is a holder's pocket with the die's face in it."""
        for height in self.levels(hollow * 1.0)[:1]:
            floor = self.at(height)[hollow].mean()
            inner = [each for each in self.hollows(height) if hollow[each].all()]
            held = (parts if parts.any() else np.any([*inner, parts], 0))[hollow].mean()
            if floor > 0.5 and held < 0.5 and (held > 0.12 or parts.any()):
                return height
        return None


def up_direction(image: DepthImage, normals: Array, weights: Array) -> Array:
    """The normal that most of the weight has. `normals` (M, 3) are NaN where it is not smooth."""
    toward = -(normals * unit(image.points)).sum(1)
    # From the side, a wall may outweigh the face; in an upright image its normal points down.
    weights = weights * (toward > np.cos(MAX_VIEW_ANGLE)) * np.where(normals[:, 1] > 0.3, 0.25, 1)
    if not weights.sum():
        raise CloudError("no flat surface faces the camera: is the die in view?")
    drawn = normals[np.random.default_rng(0).choice(len(weights), 1500, p=weights / weights.sum())]
    up = drawn[(drawn @ drawn.T > PARALLEL).sum(1).argmax()]
    for _ in range(3):
        up = unit(drawn[drawn @ up > PARALLEL].mean(0))
    return np.asarray(up)


def level_image(image: DepthImage, anchors: Array, reach: float) -> tuple[Relief, Array]:
    """With the pose that levels it. `anchors` are cells at the die, and `reach` is in m."""
    planes, roughness = local_planes(image)
    noise, rows = float(np.nanmedian(roughness)), nearest_fill(image)[0]
    normals = np.where((roughness < 2 * noise + 1e-5)[..., None], -unit(planes), np.nan)
    depth = float(np.median(image.points[rows[anchors], 2]))
    cell, own = image.grid.cell * depth, normals[image.filled]
    away = ndimage.distance_transform_edt(~anchors)[image.filled] * cell
    weights = np.exp(-np.square(away / reach))
    up = up_direction(image, own, weights)
    band = max(CAVITY_DEPTH, 3 * noise)
    for _ in range(3):  # on the largest plane of that direction, as its size makes it exact
        pose = rigid(axes_about(up).T)
        relief = Relief(
            apply(pose, image.points)[rows],
            (normals @ up > PARALLEL) & image.filled,
            band,
            cell**2,
            round(2 * image.spacing) + 1,
        )
        face = relief.at(relief.levels(image.spread(weights, 0))[0]) & relief.level
        normal = fit_plane(image.points[face[image.filled] & (away < 4 * reach)])[1]
        up = normal * np.sign(normal @ up)
    return relief, pose


def find_face(relief: Relief, weights: Array, parts: Array) -> tuple[float, list[Array]]:
    """The die face's height, and the masks of its impressions."""

    def impressions(height: float) -> list[Array]:
        found = relief.hollows(height)
        if parts.any():
            return [each for each in found if parts[each].mean() > 0.05]
        largest = max((weights[each].sum() for each in found), default=0)
        return [
            each
            for each in found
            if weights[each].sum() >= largest or each.sum() > max(map(np.sum, found)) / 6
        ]

    levels = relief.levels(weights * ~parts) or relief.levels(np.ones_like(weights))
    tried = [(height, impressions(height)) for height in levels]
    height, found = max(tried, key=lambda pair: sum(weights[each].sum() for each in pair[1]))
    if found and (floor := relief.recess_floor(max(found, key=np.sum), parts)) is not None:
        return floor, impressions(floor)
    return height, found


def find_work_frame(image: DepthImage, parts: Array, centre: Array | None) -> tuple[Array, Array]:
    """The camera's pose in the work frame, and which of the image's points are on impressions.

    `parts` (H, W) are the cells that taught parts cover, and `centre` is their middle.
    """
    anchors = parts.copy()
    if not parts.any():
        anchors[tuple(np.median(np.argwhere(image.filled), 0).astype(int))] = True
    relief, pose = level_image(image, anchors, AROUND_VIEW)
    away = ndimage.distance_transform_edt(~anchors) * np.sqrt(relief.cell_area)
    weights = np.exp(-np.square(away / (AROUND_PART if parts.any() else 2 * AROUND_VIEW)))
    height, impressions = find_face(relief, weights, parts)

    def opening(cells: Array) -> Array:
        """Where their rays cross the face, which is the same from every viewpoint."""
        rays = np.column_stack([image.grid.cell_centers(cells)[:, ::-1], np.ones(cells.sum())])
        rays = rays @ pose[:3, :3].T
        return np.asarray(rays[:, :2] * height / rays[:, 2:])

    boxes = [oriented_box(opening(each)) for each in impressions or [anchors]]
    _, yaw, (length, width) = max(boxes, key=lambda box: box[2].prod())
    # Its long axis, by the end toward the camera's right; offset so that no square die is a tie.
    yaw = (yaw + 1.1) % np.pi - 1.1 if impressions and length > 1.2 * width else 0.0
    middle = np.mean([box[0] for box in boxes], 0)
    if not impressions and centre is not None:
        middle = apply(pose, centre)[:2]
    work = rigid(turn(z=yaw), [*middle, height])
    cavity = np.any([*impressions, np.zeros_like(parts)], 0)
    return np.linalg.inv(work) @ pose, cavity[image.filled]
