"""Completes a taught part with the sides that only its mesh shows."""

from dataclasses import replace

import numpy as np

from forge_perception.cloud.meshes import Mesh
from forge_perception.cloud.transforms import apply
from forge_perception.errors import CloudError
from forge_perception.forging.locator import PartLocator
from forge_perception.forging.reference.stage import Stage
from forge_perception.forging.state.match import Match
from forge_perception.forging.state.surface import Surface


def with_mesh(stage: Stage, mesh: Mesh, match: Match) -> Stage:
    """The stage with its whole surface, and with the mesh's frame as its grasp frame."""
    own, settings = stage.surface, match.residual.settings
    locator = PartLocator(mesh, pitch=own.pitch, tolerance=match.tolerance, min_fit=0.2)
    seen = own.points[own.core]
    tried = []
    for found in locator.poses(apply(stage.seat, own.points)):
        to_model = np.linalg.inv(stage.seat) @ found.motion @ locator.origin
        _, along, across = locator.surface.offsets(apply(np.linalg.inv(to_model), seen))
        on_mesh = np.mean(np.hypot(along, np.maximum(across - 2 * own.pitch, 0)) < match.tolerance)
        # Of poses that all fit, as on a part that is nearly symmetric, the closest wins.
        miss = np.minimum(abs(along) / match.tolerance, 1).mean()
        tried.append((on_mesh - miss / 4, on_mesh, to_model))
    _, share, to_model = max(tried, key=lambda each: each[0], default=(0, 0, np.eye(4)))
    if share < 1 - 2 * settings.max_misfit:
        sizes = " x ".join(f"{size * 1e3:.0f}" for size in np.ptp(mesh.vertices, axis=0))
        raise CloudError(
            f"the mesh of {sizes} mm fits only {share:.0%} of the part: is it this part, "
            "in the right unit and at the size that it has when hot?"
        )
    points = apply(to_model, locator.surface.points)
    normals = locator.surface.normals @ to_model[:3, :3].T
    nearest, along, across = own.offsets(points)
    facing = (own.normals[nearest] * normals).sum(1) > 0
    unseen = (np.hypot(along, across) > 1.5 * own.pitch) | ~facing
    whole = Surface(
        np.concatenate([own.points, points[unseen]]),
        np.concatenate([own.normals, normals[unseen]]),
        np.concatenate([own.core, np.ones(unseen.sum(), bool)]),
        own.outline,
        own.outward,
        max(own.pitch, locator.surface.pitch),
        np.pad(own.optional, (0, unseen.sum())),
    )
    return replace(stage, whole=whole, grasp=to_model @ np.linalg.inv(locator.origin))
