"""`calibrate`."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cli.batch import input_paths
from forge_perception.cli.inspect import Inputs
from forge_perception.cli.options import say
from forge_perception.cli.overwrite import claim
from forge_perception.cloud.transforms import from_pose, to_pose
from forge_perception.errors import CloudError
from forge_perception.holes.scan import calibration
from forge_perception.holes.scan.calibration import Observation, reference_hole
from forge_perception.holes.settings import EXACT_EDGE
from forge_perception.params.file import write_params

ROUNDS = 6
MAX_RESIDUAL = 0.0005  # m; a calibration that fits worse than this is not written


def inputs_for(options: Namespace, **overrides: float) -> Inputs:
    claim([options.out], options.force, options.inputs)
    return Inputs(options, **overrides)


def save(inputs: Inputs, values: dict[str, Any], residuals: Array) -> None:
    say("Residuals in mm: " + " ".join(f"{each * 1e3:.3f}" for each in residuals))
    if np.median(abs(residuals)) > MAX_RESIDUAL:
        raise CloudError("the scans do not agree on one answer, so nothing was written")
    write_params(inputs.options.out, {"hole_inspector": inputs.params | values})
    say(
        "".join(f"{key}: {value}\n" for key, value in values.items())
        + f"Launch with params_file:={inputs.options.out}"
    )


def edge(options: Namespace) -> None:
    inputs = inputs_for(options, edge_offset=0, edge_sigma=EXACT_EDGE)
    holes = [reference_hole(each.holes, options.diameter) for each in inputs.inspections()]
    offset, sigma = calibration.edge_offset(holes, options.diameter, options.diameter_sigma)
    residuals = np.array([hole.radius + offset - options.diameter / 2 for hole in holes])
    save(
        inputs,
        {"edge_offset": round(offset, 8), "edge_sigma": max(round(sigma, 8), 1e-8)},
        residuals,
    )


def passes_of(inputs: Inputs) -> list[list[Observation]]:
    scans = (scan for path in input_paths(inputs.options) for scan, *_ in inputs.scans(path))
    return [seen for scan in scans for seen in calibration.observations(inputs.inspector, scan)]


def time_offset(options: Namespace) -> None:
    inputs = inputs_for(options)
    for _ in range(ROUNDS):
        correction, residuals = calibration.time_correction(passes_of(inputs))
        inputs.scan_settings = replace(
            inputs.scan_settings, time_offset=inputs.scan_settings.time_offset + correction
        )
        if abs(correction) < 5e-5:
            break
    save(inputs, {"time_offset": round(inputs.scan_settings.time_offset, 6)}, residuals)


def hand_eye(options: Namespace) -> None:
    options.pose_source = "topic"
    inputs = inputs_for(options)
    for _ in range(ROUNDS):
        seen = []
        for observations in passes_of(inputs):
            hole = reference_hole([each.hole for each in observations], options.diameter)
            seen += [each for each in observations if each.hole is hole]
        correction, residuals = calibration.hand_eye_correction(seen)
        pose = to_pose(from_pose(inputs.scan_settings.hand_eye) @ correction)
        inputs.scan_settings = replace(inputs.scan_settings, hand_eye=tuple(pose))
        if abs(correction - np.eye(4)).max() < 2e-4:
            break
    sigma = max(
        float(np.sqrt(np.square(residuals).sum() / (3 * len(residuals) - 9))),
        inputs.inspector.settings.hand_eye_sigma,
    )
    save(
        inputs,
        {
            "pose_source": "topic",
            "hand_eye": pose.round(8).tolist(),
            "hand_eye_sigma": round(sigma, 7),
        },
        residuals,
    )
