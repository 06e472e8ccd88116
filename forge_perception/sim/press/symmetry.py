"""The rotations that leave a workpiece as it was."""

from dataclasses import dataclass

import numpy as np

from forge_perception.arrays import Array
from forge_perception.cloud.transforms import turn
from forge_perception.forging.preprocess.bounding_box import ROUND


@dataclass(frozen=True)
class Symmetry:
    order: int  # turns about the axis, or ROUND
    axis: int = 2  # of the workpiece's own frame
    ends_alike: bool = False  # whether the axis may point either way, as a billet's may

    def angle(self, rotation: Array) -> float:
        """What is left of a rotation (3, 3), in the workpiece's frame, that it does not undo."""
        if self.order == ROUND:
            cosine = rotation[self.axis, self.axis]
            cosine = abs(cosine) if self.ends_alike else cosine
        else:
            step = np.eye(3)[self.axis] * 2 * np.pi / self.order
            alike = [turn(*(k * step)) for k in range(self.order)]
            if self.ends_alike:
                alike += [each @ turn(y=np.pi) for each in alike]
            cosine = (max(np.trace(rotation @ each) for each in alike) - 1) / 2
        return float(np.arccos(np.clip(cosine, -1, 1)))
