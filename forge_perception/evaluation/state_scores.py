"""How well a segmenter with a taught die judges the stations of simulated presses."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from forge_perception.arrays import Array
from forge_perception.errors import ForgeError
from forge_perception.evaluation.metrics import summary
from forge_perception.evaluation.presses import BAD_FRAMES_PER_PRESS, STATES, Presses, points_of
from forge_perception.forging.result import Segmentation
from forge_perception.forging.segmenter import Segmenter
from forge_perception.progress import tracked
from forge_perception.sim.press.placement import Workpiece
from forge_perception.sim.press.scene import Frame

PASSING = ("seated", "empty")  # the states that set a machine in motion

Observer = Callable[[int, int, Frame, Segmentation], None]  # press and frame numbers, frame, result


def pose_error(motion: Array, taught: Array, frame: Frame, piece: Workpiece) -> tuple[float, float]:
    """Metres at the workpiece's centre, and radians that its symmetry does not account for."""
    error = np.linalg.inv(piece.pose) @ frame.sensor_pose @ motion @ taught
    return float(np.linalg.norm(error[:3, 3])), piece.body.symmetry.angle(error[:3, :3])


def share(flags: list[bool]) -> float:
    return float(np.mean(flags)) if flags else float("nan")


@dataclass
class Run:
    """Teaches one press after another, and judges its frames."""

    segmenter: Segmenter
    presses: Presses
    each: Observer | None = None
    untaught: dict[int, str] = field(default_factory=dict)  # the error, by press
    seconds: list[float] = field(default_factory=list)
    poses: dict[tuple[str, str], Array] = field(default_factory=dict)  # of the present press

    def results(
        self, frame_of: Callable[[int, int], Frame], count: int, per_press: int
    ) -> Iterator[tuple[Frame, Segmentation | None]]:
        """The result is None where the die could not be taught or the frame was refused."""
        before = self.segmenter.die
        try:
            for index in tracked(range(count), "frames"):
                number, frame_number = divmod(index, per_press)
                if frame_number == 0:
                    self.teach(number)
                frame = frame_of(number, frame_number)
                result = None if number in self.untaught else self.judge(frame)
                if self.each and result is not None:
                    self.each(number, frame_number, frame, result)
                yield frame, result
        finally:
            self.segmenter.die = before

    def teach(self, number: int) -> None:
        try:
            taught = self.presses.taught(number)
        except ForgeError as error:
            self.untaught[number] = str(error)
            return
        self.segmenter.die, self.poses = taught.die, taught.poses
        self.seconds.append(taught.seconds)

    def judge(self, frame: Frame) -> Segmentation | None:
        try:
            return self.segmenter.segment(points_of(frame))
        except ForgeError:
            return None

    def teaching(self) -> dict[str, Any]:
        return {
            "dies": len(self.seconds) + len(self.untaught),
            "untaught": self.untaught,
            "longest_teaching_s": max(self.seconds, default=float("nan")),
        }


def state_of(result: Segmentation | None, station: str | None = None) -> str:
    if result is None:
        return "no result"
    return str(result.stations[station].state if station else result.state)


class StateTally:
    """A frame is right if its overall state and every station's are."""

    def __init__(self) -> None:
        self.right: list[bool] = []
        self.overall: list[tuple[str, str]] = []  # the truth and the answer
        self.stations: list[tuple[str, str]] = []

    def add(self, frame: Frame, result: Segmentation | None) -> None:
        stations = [(truth.state, state_of(result, name)) for name, truth in frame.stations.items()]
        self.overall.append((frame.state, state_of(result)))
        self.stations += stations
        self.right.append(all(truth == said for truth, said in [self.overall[-1], *stations]))

    def scores(self) -> dict[str, Any]:
        return {
            "frames": len(self.right),
            "right": share(self.right),
            "stations_right": share([truth == said for truth, said in self.stations]),
            "outcomes": outcome_counts(self.overall),
            "station_outcomes": outcome_counts(self.stations),
            "false_seated": sum(truth != said == "seated" for truth, said in self.overall),
            "false_empty": sum(truth != said == "empty" for truth, said in self.overall),
        }


def outcome_counts(pairs: list[tuple[str, str]]) -> dict[str, int]:
    return {f"{truth} -> {said}": count for (truth, said), count in sorted(Counter(pairs).items())}


def pose_summary(errors: list[tuple[float, float]]) -> dict[str, dict[str, float]]:
    return {
        "position_mm": summary([metres for metres, _ in errors], 1e3),
        "angle_deg": summary([radians for _, radians in errors], 180 / np.pi),
    }


def score_states(
    segmenter: Segmenter, presses: Presses, count: int, each: Observer | None = None
) -> dict[str, Any]:
    """On `count` frames that are empty, seated or misplaced. One without a result is wrong."""
    run, tally = Run(segmenter, presses, each), StateTally()
    with_pose: dict[str, list[bool]] = {"seated": [], "misplaced": []}
    errors: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for frame, result in run.results(presses.frame, count, len(STATES)):
        tally.add(frame, result)
        for name, truth in frame.stations.items():
            if piece := truth.piece:
                motion = None if result is None else result.stations[name].motion
                with_pose[truth.state].append(motion is not None)
                if motion is not None:
                    error = pose_error(motion, run.poses[name, piece.stage], frame, piece)
                    errors[f"{truth.state} {piece.stage}"].append(error)
    return {
        **tally.scores(),
        **run.teaching(),
        **pose_summary([error for group in errors.values() for error in group]),
        "pose_by_kind": {kind: pose_summary(errors[kind]) for kind in sorted(errors)},
        "with_pose": {state: share(flags) for state, flags in with_pose.items()},
    }


def score_bad_frames(
    segmenter: Segmenter, presses: Presses, count: int, each: Observer | None = None
) -> dict[str, Any]:
    """On `count` frames, none of which may be seated or empty."""
    run = Run(segmenter, presses, each)
    overall, at_fault, under_tools = [], [], []
    for frame, result in run.results(presses.bad_frame, count, BAD_FRAMES_PER_PRESS):
        kind, name = str(frame.fault), frame.fault_station
        overall.append((kind, state_of(result)))
        if name and kind == "tool":
            under_tools.append((frame.stations[name].state, state_of(result, name)))
        elif name:
            at_fault.append((kind, state_of(result, name)))

    def kinds_called(pairs: list[tuple[str, str]], states: tuple[str, ...]) -> dict[str, int]:
        return dict(Counter(kind for kind, said in pairs if said in states))

    return {
        "frames": len(overall),
        "right": share([said in ("misplaced", "unknown") for _, said in overall]),
        "outcomes": outcome_counts(overall),
        "false_seated": kinds_called(overall, ("seated",)),
        "false_empty": kinds_called(overall, ("empty",)),
        "station_false_seated_or_empty": kinds_called(at_fault, PASSING),
        "station_right_under_tools": share([truth == said for truth, said in under_tools]),
        "station_outcomes_under_tools": outcome_counts(under_tools),
        **run.teaching(),
    }


def score_occupancy(segmenter: Segmenter, presses: Presses, count: int) -> dict[str, Any]:
    """On all 16 occupancies of each of `count` four-station dies."""
    presses = replace(presses, stations=4)
    run, tally = Run(segmenter, presses), StateTally()
    for frame, result in run.results(presses.occupancy_frame, 16 * count, 16):
        tally.add(frame, result)
    return tally.scores() | run.teaching()
