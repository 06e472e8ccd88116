"""What `simulate`, `train` and `evaluate` can be told."""

from dataclasses import dataclass

from forge_perception.settings import UNITS, PipelineSettings, Settings, setting

SWITCHES: dict[str, dict[str, dict[str, object]]] = {
    "forging": {name: {name: False} for name in ("sem", "ddm", "mfam", "wffm")},
    "holes": {
        "lstm": {"lstm": False},
        "local": {"local_neighbours": 0},
        "global": {"global_neighbours": 0},
        "neighbours": {"local_neighbours": 0, "global_neighbours": 0},
    },
}
EFFECT_NAMES = ("clean", "steady", "rough", "jitter", "harsh")


@dataclass(frozen=True)
class SourceSettings(Settings):
    seed: int = setting(0, "of every random choice", limits=(0, 2**31))
    mesh: str = setting("", "your part, as STL or any mesh, in place of the built-in shapes")
    unit: str = setting(
        "", "of the mesh or data files; by default from their scale", choices=("", *UNITS)
    )
    length: float = setting(0.0, "m to scale the mesh's longest side to", limits=(0, 1))


@dataclass(frozen=True)
class ForgingSource(SourceSettings):
    points: int = setting(
        10_000, "in a frame; 3145728 is a full one. Training varies it", limits=(2000, 4_000_000)
    )
    conditions: str = setting(
        "mixed", "of the camera and the shop", choices=("mixed", "steady", "lab", "shop")
    )
    families: str = setting("", "part families, with commas; by default those left out of training")


@dataclass(frozen=True)
class PressSource(Settings):
    seed: int = setting(0, "of every random choice", limits=(0, 2**31))
    frames: str = setting(
        "ordinary",
        "empty, seated and misplaced ones; bad ones; or each occupancy of four stations",
        choices=("ordinary", "bad", "occupancy"),
    )
    count: int = setting(1000, "frames; a die has 10, 60 or 16 of them", limits=(1, 10**6))
    points: int = setting(307_200, "in a frame; 3145728 is a full one", limits=(5000, 4_000_000))
    teaching_frames: int = setting(5, "of each stage; the empty die has up to 3", limits=(1, 50))
    teaching_points: int = setting(
        0, "in those frames; 0 is as in the others", limits=(0, 4_000_000)
    )
    families: str = setting("", "part families, with commas; by default those left out of training")


@dataclass(frozen=True)
class HoleSource(SourceSettings):
    effects: str = setting(
        "rough",
        "on edges and poses. Training mixes all",
        choices=EFFECT_NAMES,
    )
    pitch: float = setting(0.00025, "m between points. Training varies it", limits=(0.0001, 0.001))


@dataclass(frozen=True)
class ScrapSource(Settings):
    seed: int = setting(0, "of every random choice", limits=(0, 2**31))
    parts: str = setting(
        "bad",
        "with one fault each; without; or with narrow faces",
        choices=("bad", "good", "narrow"),
    )
    count: int = setting(1000, "parts", limits=(1, 10**6))
    effects: str = setting("steady", "on edges and poses", choices=EFFECT_NAMES)
    pitch: float = setting(
        0.0, "m between points; 0 varies it from 0.1 to 0.3 mm", limits=(0, 0.0008)
    )


@dataclass(frozen=True)
class DataSettings(Settings):
    data: str = setting("", "folder of labelled files, in place of the simulator")
    classes: str = setting(
        "", "forging: names with their label values, as `table=1-9,object=20-255`"
    )
    label_field: str = setting("", "forging: the files' label field, if it has an unusual name")
    params: str = setting(
        "", "forging: parameters file with the sensor_pose and the die of those files"
    )


@dataclass(frozen=True)
class TrainSettings(PipelineSettings):
    model: str = setting(
        "", "model to start from; by default the shipped one, given --data or --mesh"
    )
    from_scratch: bool = setting(False, "start from random weights even with --data or --mesh")
    preset: str = setting("fast", "sizes and optimizer", choices=("fast", "paper"))
    without: str = setting(
        "", "a module to leave out", choices=("", *SWITCHES["forging"], *SWITCHES["holes"])
    )
    steps: int = setting(0, "0 is 1500 to fine-tune and 14000 from scratch", limits=(0, 10**8))
    batch: int = setting(
        0, "frames or regions a step on each rank; 0 is the preset's", limits=(0, 4096)
    )
    rate: float = setting(0.0, "peak learning rate; 0 is the preset's", limits=(0, 1))
    fallen: float = setting(
        0.0, "forging: further fallen workpieces in a simulated frame, on average", limits=(0, 5)
    )
    workspace: tuple[float, ...] = setting((), "forging: the model's x y z size in m", size=3)
