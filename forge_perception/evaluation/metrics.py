"""Intersection over union, summed over frames."""

import numpy as np

from forge_perception.arrays import Array

TEST_STREAM = 2  # training draws from another stream, so no test seed can repeat a training frame


class Confusion:
    def __init__(self, classes: tuple[str, ...]) -> None:
        self.classes = classes
        self.counts = np.zeros((len(classes), len(classes)), np.int64)

    def add(self, truth: Array, labels: Array) -> None:
        """Points that either side calls invalid, or outside the workspace, are left out."""
        count = len(self.classes)
        known = (truth < count) & (labels < count)
        pairs = truth[known].astype(np.int64) * count + labels[known]
        self.counts += np.bincount(pairs, minlength=count**2).reshape(count, count)

    def iou(self) -> dict[str, float]:
        """In percent, for each class that occurs; `mean` leaves out one called background."""
        both = np.diag(self.counts)
        either = self.counts.sum(0) + self.counts.sum(1) - both
        scores = {
            n: float(100 * b / e) for n, b, e in zip(self.classes, both, either, strict=True) if e
        }
        averaged = [score for name, score in scores.items() if name != "background"]
        return scores | {"mean": float(np.mean(averaged or [np.nan]))}


def summary(values: list[float] | Array, scale: float = 1.0) -> dict[str, float]:
    sizes = abs(np.array(values, float)) * scale if len(values) else np.array([np.nan])
    return {
        "mean": float(sizes.mean()),
        "p95": float(np.percentile(sizes, 95)),
        "max": float(sizes.max()),
    }
