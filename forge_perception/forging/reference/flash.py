"""Tells a taught part's flash, which differs from one part to the next, from its body."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from forge_perception.arrays import Array
from forge_perception.forging.preprocess.grid import Grid2D
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.forging.state.residual import SIGMAS, Residual

LEVEL, FLAT = 0.8, 0.93  # how much of a flash's normal is vertical: at least, and typically
CURL = 0.25  # the slope at which flash may rise
LAND = 0.25  # share of an impression's depth by which the flash land may lie below the face
DEEP = 0.02  # m; what is deeper, or out of sight, counts as this deep
MAX_SHARE = 0.9  # a part that is all low sheet has nothing else to be known by


def parting_surface(residual: Residual, points: Array) -> tuple[Array, Array]:
    """For a part's points in the work frame: their heights over the parting line nearest to them,
    and which of them are over the impression.
    """
    die, pitch = residual.empty.points, residual.empty.pitch
    cell = max(1.5 * pitch, 1.5 * residual.pitch)
    grid = Grid2D.around(points, cell, residual.settings.flash_width)
    die = die[die[:, 2] < points[:, 2].max() + residual.settings.flash_height]
    (cells, on), tops = grid.locate(die), np.full(grid.shape, -np.inf)
    np.maximum.at(tops, cells, die[on, 2])
    tops = np.where(np.isinf(tops), ndimage.median_filter(tops, 3), tops)
    under = ndimage.binary_closing(grid.cover(points), iterations=2) | grid.cover(points)
    # The impression is no wider than its part, so a window of that width closes it and no more.
    outline = ndimage.binary_fill_holes(under)
    window = 2 * ndimage.distance_transform_cdt(outline, "chessboard").max() + 9
    face = ndimage.grey_closing(np.maximum(tops, -10), window)
    depth = np.minimum(face - tops, DEEP)
    least = max(SIGMAS * residual.empty.noise, residual.settings.shape_tolerance)
    if (hollow := under & (depth > least)).any():
        hollows = ndimage.label(depth > max(least, LAND * np.median(depth[hollow])))[0]
        # A gutter is a hollow too, but it lies under the part's thin edge.
        inward = grid.read(ndimage.distance_transform_edt(outline), points, 0)
        bulk = inward * np.maximum(points[:, 2] - grid.read(face, points, 0), least)
        own = grid.read(hollows, points, 0)
        held = np.bincount(own, bulk * (own > 0), hollows.max() + 1)
        hollow = (held >= held.max() / 4)[hollows]  # a shallow web can cut an impression in two
        face = face[tuple(ndimage.distance_transform_edt(~hollow, None, False, True))]
    return points[:, 2] - grid.read(face, points, 0), grid.read(hollow, points, False)


def find_body(
    points: Array, heights: Array, over_impression: Array, sheet: Array, settings: SegmenterSettings
) -> Array:
    """What cannot be flash, however low it is: it rises from the sheet more steeply than flash
    can curl, or fills the impression to above the sheet beside it.
    """
    rise, tolerance = heights - np.percentile(heights[sheet], 25), settings.shape_tolerance
    distance = cKDTree(points[sheet & (rise < tolerance / 2), :2]).query(points[:, :2])[0]
    steep = rise > tolerance + CURL * distance
    above = rise > np.percentile(rise[sheet & ~steep], 90) + tolerance / 2
    # Farther in, there may be flash again: inside a ring that lies over a trimming hole.
    return np.asarray(steep | over_impression & above & (distance < settings.flash_height))


def find_flash(
    residual: Residual, points: Array, normals: Array, pitch: float
) -> tuple[Array, Array]:
    """The low, level sheet beside the impression; and whatever is low near it, and so may
    belong to it. All is in the work frame.
    """
    settings = residual.settings
    heights, over_impression = parting_surface(residual, points)
    low = ~over_impression & (heights < settings.flash_height)
    sheet = low & (normals[:, 2] > LEVEL)
    none = np.zeros(len(points), bool)
    if sheet.any():  # flash is the lowest level there, and anything well above it is body
        sheet &= heights < np.percentile(heights[sheet], 25) + settings.scale_height
    if sheet.sum() < residual.body_points:
        return none, none
    # The shoulders of a thin round billet slope, and the top of a square one is the highest of it.
    sloping = np.median(normals[sheet, 2]) < FLAT
    is_top = (
        np.median(points[sheet, 2]) > np.percentile(points[:, 2], 95) - settings.shape_tolerance
    )
    if sloping or (is_top and np.median(heights[sheet]) > settings.flash_height / 2):
        return none, none
    # Its edge is not level, but is no higher than it.
    distance, nearest = cKDTree(points[sheet]).query(points)
    lower = points[:, 2] < points[sheet][nearest, 2] + settings.shape_tolerance / 2
    flat = sheet & (normals[:, 2] >= FLAT)
    body = find_body(points, heights, over_impression, flat, settings)
    flash = low & lower & ~body & (distance < settings.flash_height + pitch)
    grid = Grid2D.around(points, pitch, 4 * pitch)
    inward = ndimage.distance_transform_edt(
        ndimage.binary_closing(grid.cover(points), iterations=2)
    )
    at_edge = grid.read(inward, points, 0) * pitch < min(
        settings.flash_width / 2, inward.max() * pitch / 2
    )
    like_flash = (normals[:, 2] > LEVEL) | (heights < np.median(heights[flat]))  # or its edge
    optional = low | (at_edge & (heights < settings.flash_height) & like_flash)
    return (flash, optional & ~body) if flash.mean() < MAX_SHARE else (none, none)
