"""Through the command line, from the start of the process to its end."""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from benchmarks.timing import Timing, memory, report
from forge_perception.forging.network.architecture import PRESETS as FORGING
from forge_perception.forging.network.pbnet import PBNet
from forge_perception.holes.network.architecture import PRESETS as HOLES
from forge_perception.holes.network.chbs_net import CHBSNet
from forge_perception.sim.forge import CONDITIONS
from forge_perception.sim.mech_eye import FULL_FRAME
from forge_perception.training import forging_data, hole_data
from forge_perception.training.loop import Lessons

# The child reports its own peak: the kernel's figure for it would begin at this process's size.
PROGRAM = """import atexit, sys
atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))
from forge_perception.cli import main
sys.exit(main())"""


def run(*arguments: object, times: int = 3) -> Timing:
    seconds = []
    for _ in range(times):
        start = perf_counter()
        result = subprocess.run(
            [sys.executable, "-c", PROGRAM, *map(str, arguments)], capture_output=True, check=True
        )
        seconds.append(perf_counter() - start)
    return Timing(seconds, int(result.stdout.split()[-1]) / 1024)


def training_steps(name: str, network: torch.nn.Module, lessons: Lessons, first: int) -> None:
    """A step on new data against the same step again, when its scenes are cached."""
    passes = []
    for _ in range(2):
        seconds = []
        for step in range(first + 40):
            start = perf_counter()
            lessons.loss(network, *lessons.batch(np.random.default_rng(step), step)).backward()
            seconds.append(perf_counter() - start)
        passes.append(seconds[first:])
    report(
        f"a step of `train {name}`",
        Timing(passes[0], memory()),
        f"{1 - sum(passes[1]) / sum(passes[0]):.0%} of it simulating",
    )


def commands(seed: int) -> None:
    report("--help", run("--help", times=7))
    with tempfile.TemporaryDirectory() as scratch:
        for points in (10_000, FULL_FRAME):
            run(
                "simulate",
                "forging",
                "--seed",
                seed,
                "--count",
                1,
                "--points",
                points,
                "--out",
                Path(scratch, str(points)),
                times=1,
            )
            report(
                f"segment, {points:,} points", run("segment", Path(scratch, str(points)), "--json")
            )
        run(
            "simulate",
            "holes",
            "--seed",
            seed,
            "--count",
            1,
            "--out",
            Path(scratch, "scan"),
            times=1,
        )
        report("inspect, 450 x 200 mm", run("inspect", Path(scratch, "scan"), "--json"))
        report(
            "  with its reports", run("inspect", Path(scratch, "scan"), "--out", scratch, "--force")
        )
    frames = forging_data.simulated(seed, 4, CONDITIONS["mixed"], FORGING["fast"], None)
    scans = hole_data.simulated(seed)
    training_steps(
        "forging",
        PBNet(FORGING["fast"]),
        forging_data.lessons(frames, FORGING["fast"], 4),
        60,
    )
    training_steps("holes", CHBSNet(HOLES["fast"]), hole_data.lessons(scans, HOLES["fast"], 16), 20)
