"""Teaching a die and judging its frames, and finding a part anywhere."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.timing import Timing, memory, report, timed
from forge_perception import PartLocator, Segmenter
from forge_perception.cloud.transforms import apply
from forge_perception.evaluation.presses import STATES, Presses, points_of
from forge_perception.sim.mech_eye import FULL_FRAME
from forge_perception.sim.parts import TEST_FAMILIES
from forge_perception.sim.press.camera import SPARSE, VGA
from forge_perception.sim.press.placement import Displacement

DIES = {SPARSE: 8, VGA: 6, FULL_FRAME: 2}


def states(seed: int) -> None:
    for points, count in DIES.items():
        presses, teaching = Presses(seed, TEST_FAMILIES, points), []
        seconds: dict[str, list[float]] = {state: [] for state in STATES}
        plain, right = [], 0
        for number in range(count):
            taught = presses.taught(number)
            teaching.append(taught.seconds)
            frames = [presses.frame(number, k) for k in range(len(STATES))]
            with tempfile.TemporaryDirectory() as folder:
                taught.die.write(Path(folder, "die.npz"))
                segmenter = Segmenter(device="cpu", die=Path(folder, "die.npz"))
            clouds = [points_of(frame) for frame in frames]
            timing = timed(lambda cloud, own=segmenter: own.segment(cloud).state, clouds)
            for frame, state, each in zip(frames, timing.results, timing.seconds, strict=True):
                seconds[frame.state].append(each)
                right += state == frame.state
            segmenter.die, pose = None, taught.die.sensor_pose
            plain += timed(lambda c, own=segmenter, p=pose: own.segment(c, p).state, clouds).seconds
        note = f"{right} of {count * len(STATES)} frames are then right"
        report(f"calibrate and teach, {points:,} points", Timing(teaching, memory()), note)
        for state, own in seconds.items():
            report(f"  a frame that is {state}", Timing(own, memory()))
        report("  peer: labels alone, without the die", Timing(plain, memory()))


def locate(seed: int) -> None:
    """One forging, scanned in its seat and then found where it lies turned over the die."""
    presses, jobs = Presses(seed, TEST_FAMILIES, VGA // 4, stations=1), []
    for number in range(12):
        press, rng = presses.press(number), presses.rng(number)
        for name in [name for name, stage in press.seats if stage == "forging"]:
            moves = Displacement(), Displacement(x=0.02, yaw=rng.uniform(0.5, 5.8))
            body = press.workpiece(rng, name, "forging").body
            pieces = [press.put(name, "forging", body, move) for move in moves]
            first, second = (press.frame(rng, {name: piece}) for piece in pieces)
            model, scene = points_of(first)[first.owners == 0], points_of(second)
            to_camera = np.linalg.inv(first.sensor_pose)
            true = to_camera @ pieces[1].pose @ np.linalg.inv(to_camera @ pieces[0].pose)
            jobs.append((model, scene[np.isfinite(scene[:, 0])], apply(true, model)))

    def row(name: str, locators: list) -> None:
        timing = timed(lambda k: locators[k](jobs[k][1]), range(len(jobs)))
        right = sum(
            motion is not None and abs(apply(motion, model) - true).max() < 0.003
            for motion, (model, _, true) in zip(timing.results, jobs, strict=True)
        )
        report(name, timing, f"{right} within 3 mm")

    def ours(locator: PartLocator):
        return lambda scene: next((each.motion for each in locator.locate(scene)), None)

    row("locate, in 77,000 points of a press", [ours(PartLocator(job[0])) for job in jobs])
    voxels = [np.ptp(job[0], axis=0).max() / 30 for job in jobs]
    row(
        "  peer: Open3D", [peers.open3d_locator(j[0], v) for j, v in zip(jobs, voxels, strict=True)]
    )
