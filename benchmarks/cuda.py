"""Both pipelines on CUDA, beside the same machine's CPU."""

from functools import partial

import numpy as np
import torch

from benchmarks.library import hole_row, labelled_frames, sample_scores, samples_of
from benchmarks.timing import report, timed
from forge_perception import HoleInspector, Segmenter
from forge_perception.evaluation.hole_scores import held_out_scans
from forge_perception.forging.network.architecture import PRESETS
from forge_perception.forging.network.pbnet import PBNet
from forge_perception.models.script import freeze
from forge_perception.sim.mech_eye import FULL_FRAME
from forge_perception.sim.scans import EFFECTS

DEVICES = "cpu", "cuda"


def cuda(seed: int) -> None:
    if not torch.cuda.is_available():
        print("skipped: there is no CUDA device")
        return
    print(f"  {torch.cuda.get_device_name()}")
    segmenters = [Segmenter(device=device, threads=4) for device in DEVICES]
    for points, count in ((FULL_FRAME, 6), (10_000, 100)):
        clouds = labelled_frames(seed, points, count)[0]
        labels = []
        for segmenter in segmenters:
            timing = timed(segmenter.segment, clouds)
            labels.append(np.concatenate([each.labels for each in timing.results]))
            alike = np.mean((labels[-1] == labels[0])[labels[0] != 255])
            report(f"segment, {points:,} points, {segmenter.device}", timing, f"{alike:.3%} alike")
    samples = samples_of(clouds, segmenters[1])[0]
    paper = freeze(PBNet(PRESETS["paper"]), segmenters[1].device)
    for name, network in (("fast", segmenters[1].network), ("paper", paper)):
        timing = timed(partial(sample_scores, network, device="cuda"), samples)
        report(f"  `{name}` alone, with transfers", timing)
    scans = [(scan.points, scan.holes) for scan in held_out_scans(seed, 3, EFFECTS["rough"])]
    for device in DEVICES:
        inspector = HoleInspector(device=device, threads=4)
        hole_row(
            f"inspect, {device}", lambda points, own=inspector: own.inspect(points).holes, scans
        )
