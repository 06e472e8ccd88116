"""Times, peak memory, and their table."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Timing:
    seconds: Sequence[float]
    megabytes: float
    results: Sequence[Any] = ()


def memory(pid: int | str = "self", key: str = "VmHWM") -> float:
    """A process's peak resident size in MB, or with RssAnon what it holds now besides files."""
    return int(re.findall(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def timed(job: Callable[[Any], Any], inputs: Sequence[Any]) -> Timing:
    """After one call that is not counted. The peak is the whole process's, inputs included."""
    job(inputs[0])
    Path("/proc/self/clear_refs").write_text("5")
    seconds, results = [], []
    for each in inputs:
        start = perf_counter()
        results.append(job(each))
        seconds.append(perf_counter() - start)
    return Timing(seconds, memory(), results)


def heading(name: str) -> None:
    print(f"\n{name:<52}{'n':>5}{'median ms':>11}{'p99 ms':>10}{'peak MB':>9}", flush=True)


def report(name: str, timing: Timing, note: str = "") -> None:
    median, p99 = np.percentile(timing.seconds, [50, 99]) * 1e3
    figures = f"{len(timing.seconds):5}{median:11.1f}{p99:10.1f}{timing.megabytes:9.0f}"
    print(f"  {name:<50}{figures}  {note}", flush=True)
