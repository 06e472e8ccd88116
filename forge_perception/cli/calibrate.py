"""`calibrate`."""

from argparse import Namespace
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cli.batch import UNIT_SOURCES, input_paths, read_file
from forge_perception.cli.inspect import Inputs
from forge_perception.cli.options import claim, node_params, say, settings_of
from forge_perception.cloud.codec import decode
from forge_perception.cloud.transforms import from_pose, to_pose
from forge_perception.errors import CloudError, ForgeError, SettingsError
from forge_perception.forging.network.architecture import CLASSES
from forge_perception.forging.reference.calibrate import Calibration, calibrate_die
from forge_perception.forging.segmenter import Segmenter
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.holes import calibration
from forge_perception.holes.calibration import Sighting, reference_hole
from forge_perception.report.pictures import scene_picture
from forge_perception.ros.running import NO_ROS
from forge_perception.settings import UNITS, write_params

ROUNDS = 6
MAX_RESIDUAL = 0.0005  # m; a calibration that fits worse than this is not written


def empty_die(options: Namespace, unit: str) -> Array:
    if len(options.inputs) > 1:
        raise SettingsError("give one frame of the empty die")
    if options.inputs:
        cloud, _ = read_file(options.inputs[0], options)
        say(f"{options.inputs[0]} is in {cloud.unit}, {UNIT_SOURCES[cloud.unit_source]}.")
        return cloud.points
    if not find_spec("rclpy"):
        raise ForgeError(NO_ROS)
    from forge_perception.ros.controller import one_cloud

    return decode(
        one_cloud(options.topic or "/mechmind/point_cloud", options.capture_service), UNITS[unit]
    )


def draw_die(path: Path, found: Calibration) -> None:
    outlines = tuple(
        each.grid.cell_centers(abs(each.distance) < 0.0006) for each in found.die.impressions
    )
    scene_picture(
        path,
        found.points,
        found.labels,
        CLASSES,
        "The work frame from above. Each black outline should follow an impression.",
        [],
        outlines,
    )


def die(options: Namespace) -> None:
    params = node_params(options, "forging_segmenter")
    die_file, picture = options.out.with_suffix(".cavity.npz"), options.out.with_suffix(".png")
    claim([options.out, die_file, picture], options.force, options.inputs)
    settings = settings_of(SegmenterSettings, options, params | {"die": ""})
    found = calibrate_die(
        empty_die(options, options.unit or params.get("unit", "m")), Segmenter(settings)
    )
    own: dict[str, Any] = {"model": str(Path(settings.model).resolve())} if settings.model else {}
    own |= {"unit": options.unit} if options.unit and not options.inputs else {}
    write_params(options.out, {"forging_segmenter": params | own | found.write_die(die_file)})
    draw_die(picture, found)
    for each in found.die.impressions:
        length, width = each.box[2] * 1e3
        say(
            f"Impression of {length:.0f} x {width:.0f} mm, "
            f"{each.depth.max() * 1e3:.0f} mm deep, symmetry {each.symmetry or 'round'}."
        )
    say(
        f"The camera is {found.sensor_pose[2, 3]:.3f} m above the die face.\nCheck {picture}, "
        f"then launch with params_file:={options.out}"
    )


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
    inputs = inputs_for(options, edge_offset=0, edge_sigma=0)
    holes = [reference_hole(each.holes, options.diameter) for each in inputs.inspections()]
    offset, sigma = calibration.edge_offset(holes, options.diameter, options.diameter_sigma)
    residuals = np.array([hole.radius + offset - options.diameter / 2 for hole in holes])
    save(inputs, {"edge_offset": round(offset, 8), "edge_sigma": round(sigma, 8)}, residuals)


def passes_of(inputs: Inputs) -> list[list[Sighting]]:
    scans = (scan for path in input_paths(inputs.options) for scan, *_ in inputs.scans(path))
    return [seen for scan in scans for seen in calibration.sightings(inputs.inspector, scan)]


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
        for sightings in passes_of(inputs):
            hole = reference_hole([each.hole for each in sightings], options.diameter)
            seen += [each for each in sightings if each.hole is hole]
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
