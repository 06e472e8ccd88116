"""`calibrate die` and `teach`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from forge_perception.arrays import Array
from forge_perception.cli.batch import UNIT_SOURCES, bag_unit, input_paths, read_file
from forge_perception.cli.options import node_params, say, settings_of
from forge_perception.cli.overwrite import claim
from forge_perception.cloud.bags import Bag
from forge_perception.cloud.codec import decode
from forge_perception.cloud.files import is_bag
from forge_perception.cloud.meshes import read_mesh
from forge_perception.cloud.transforms import from_pose
from forge_perception.errors import CloudError, ForgeError, FrameError, SettingsError
from forge_perception.forging.reference.calibrate import calibrate_die
from forge_perception.forging.reference.die import Die
from forge_perception.forging.reference.die_file import read_die
from forge_perception.forging.reference.frames import MAX_FRAMES
from forge_perception.forging.reference.stage import Stage
from forge_perception.forging.reference.teach import check_names, teach_stage
from forge_perception.forging.result import CALIBRATE
from forge_perception.forging.settings import SegmenterSettings
from forge_perception.params.file import params_text
from forge_perception.report.die_picture import die_picture
from forge_perception.ros.running import NO_ROS
from forge_perception.settings import UNITS, check_pose
from forge_perception.storage import bytes_of, write_together

BAG_FRAMES = 10  # taken from a bag by default


def live_frames(options: Namespace, unit: str, prompt: str) -> Iterator[tuple[str, Array]]:
    if not find_spec("rclpy"):
        raise ForgeError(NO_ROS)
    from forge_perception.ros.controller import one_cloud

    topic = options.topic or "/mechmind/point_cloud"
    for number in range(1, (options.frames or 1) + 1):
        if number > 1 and prompt and sys.stdin.isatty():
            input(prompt)
        yield f"{topic} #{number}", decode(one_cloud(topic, options.capture_service), UNITS[unit])


def stored_frames(options: Namespace, params: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    for path in input_paths(options):
        if is_bag(path):
            with Bag(path) as bag:
                facts, topic = bag_unit(bag, options, params), bag.cloud_topic(options.topic)
                messages = islice(bag.messages([topic]), options.frames or BAG_FRAMES)
                for number, (_, _, message) in enumerate(messages, 1):
                    yield f"{path} #{number}", decode(message, UNITS[facts["unit"]])
        else:
            cloud, facts = read_file(path, options)
            yield str(path), cloud.points
        say(f"{path} is in {facts['unit']}, {UNIT_SOURCES[facts['unit_source']]}.")


@contextmanager
def frames_of(
    options: Namespace, params: dict[str, Any], prompt: str = ""
) -> Iterator[list[Array]]:
    """An error in the block that names a frame by its number names it by its source."""
    if not 0 <= options.frames <= MAX_FRAMES:
        raise SettingsError(f"frames must be from 1 to {MAX_FRAMES}")
    unit = options.unit or params.get("unit", "m")
    given = stored_frames(options, params) if options.inputs else live_frames(options, unit, prompt)
    if len(named := list(islice(given, MAX_FRAMES + 1))) > MAX_FRAMES:
        raise CloudError(f"give at most {MAX_FRAMES} frames")
    try:
        yield [points for _, points in named]
    except FrameError as error:
        lines = [f"{named[number][0]}: {text}" for number, text in error.problems.items()]
        raise CloudError("\n".join([*lines, "Nothing was written."])) from error


def describe(die: Die) -> None:
    for each in die.top_view.impressions:
        length, width = each.box[2] * 1e3
        say(
            f"Impression of {length:.0f} x {width:.0f} mm, "
            f"{each.deepest * 1e3:.0f} mm deep, symmetry {each.symmetry or 'round'}."
        )
    say(
        f"The camera is {die.sensor_pose[2, 3]:.3f} m above the die face, "
        f"and its noise is {die.empty.noise * 1e3:.2f} mm."
    )


def die_files(
    die: Die, path: Path, picture: Path, settings: SegmenterSettings, stage: Stage | None = None
) -> dict[Path, bytes]:
    return {
        picture: bytes_of(lambda file: die_picture(file, die, settings, stage), ".png"),
        path: bytes_of(die.write, ".npz"),
    }


def calibrate(options: Namespace) -> None:
    params = node_params(options, "forging_segmenter")
    for outdated in ("sensor_pose", "workspace", "die"):  # all of another work frame
        params.pop(outdated, None)
    die_file, picture = options.out.with_suffix(".cavity.npz"), options.out.with_suffix(".png")
    if options.out in (die_file, picture):
        raise SettingsError(f"{options.out}: --out names the parameters file, such as die.yaml")
    claim([options.out, die_file, picture], options.force, options.inputs)
    settings = settings_of(SegmenterSettings, options, params)
    with frames_of(options, params) as frames:
        die = calibrate_die(frames, **asdict(settings))
    own = {"work_frame": settings.die_frame, "die": str(die_file)}
    own |= {"model": settings.model} if settings.model else {}
    own |= {"unit": options.unit} if options.unit and not options.inputs else {}
    write_together(
        die_files(die, die_file, picture, settings)
        | {options.out: params_text(options.out, {"forging_segmenter": params | own})}
    )
    describe(die)
    if not die.top_view.impressions:
        say("No empty impression is certain. If the die has one, is something lying in it?")
    say(f"Check {picture}, then run: forge-perception teach STATION --params {options.out}")


def teach(options: Namespace) -> None:
    check_names(options.station, options.stage)
    params = node_params(options, "forging_segmenter")
    settings = settings_of(SegmenterSettings, options, params)
    if not settings.die:
        raise SettingsError(f"teach needs --params with a die file: {CALIBRATE} first")
    path = Path(settings.die).expanduser()
    die = read_die(path, from_pose(settings.sensor_pose) if settings.sensor_pose else None)
    taught = {(each.name, stage.name) for each in die.stations for stage in each.stages}
    if (options.station, options.stage) in taught and not options.force:
        raise ForgeError(
            f"{path}: {options.station} has the stage {options.stage} already; "
            "give another --stage, or --force to replace it"
        )
    picture = path.with_name(
        f"{path.name.split('.cavity')[0]}.{options.station}.{options.stage}.png"
    )
    claim([picture], True, options.inputs)
    check_pose("grasp", tuple(options.grasp or ()))
    grasp = from_pose(options.grasp) if options.grasp else None
    mesh = read_mesh(options.mesh, options.mesh_unit or "") if options.mesh else None
    # Limits in the parameters file serve every station; those given here are this one's own.
    limits = {name: value for name, value in settings.seat_limits.items() if name in options}
    with frames_of(options, params, "Seat the next part, and press Enter. ") as frames:
        die = teach_stage(
            die, options.station, frames, options.stage, mesh, grasp, settings, limits
        )
    stage = die.stage(options.station, options.stage)
    write_together(die_files(die, path, picture, settings, stage))
    describe(die)
    size = " x ".join(f"{each * 1e3:.0f}" for each in stage.extent)
    say(
        f"Taught {options.station} the stage {stage.name}: {size} mm, "
        f"symmetry {stage.symmetry or 'round'}, {'with' if len(stage.flash) else 'no'} flash.\n"
        f"Check {picture}. A running node reads {path} when it is next configured."
    )
