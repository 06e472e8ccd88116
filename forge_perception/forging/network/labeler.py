"""Runs PBNet on a cropped cloud."""

import numpy as np
import torch

from forge_perception.arrays import Array
from forge_perception.forging.network.dense_labels import DOUBT, SURE, spread_labels
from forge_perception.forging.network.pbnet import PBNet
from forge_perception.forging.preprocess.crop import CroppedCloud
from forge_perception.forging.reference.top_view import TopView
from forge_perception.models.file import load_model
from forge_perception.models.script import choose_device, freeze, inference
from forge_perception.settings import PipelineSettings

CHUNK = 8192  # points through the head at once, so that its features stay in a CPU's cache


class Labeler:
    def __init__(self, settings: PipelineSettings) -> None:
        self.device = choose_device(settings)
        self.model = load_model(PBNet, settings.model)
        self.classes: tuple[str, ...] = self.model.network.architecture.classes
        self.extent = np.array(self.model.network.architecture.workspace)
        self.network = freeze(self.model.network, self.device)

    def label(
        self, view: CroppedCloud, die: TopView | None = None, exhaustive: bool = False
    ) -> Array:
        """The labels of the view's points.

        Only doubtful points of a dense cloud go through the head, unless `exhaustive`.
        """

        def inputs(rows: Array) -> torch.Tensor:
            points = view.points.take(rows, 0)
            return torch.from_numpy(die.compared(points) if die else points).to(self.device)

        with inference():
            sample = inputs(view.sample)
            scores, maps = self.network(sample, torch.zeros_like(sample[:, 0], dtype=torch.long))
            best = scores.T.contiguous().softmax(0).max(0)
            confidence, sampled = best.values.cpu().numpy(), best.indices.byte().cpu().numpy()
            if len(view.sample) == len(view.points):
                labels = np.empty_like(sampled)
                labels[view.sample] = sampled
                return labels
            sure = confidence > (1 if exhaustive else SURE)
            labels = spread_labels(view.points, view.sample, sampled, sure, self.extent)
            doubtful = np.flatnonzero(labels == DOUBT)
            if len(doubtful):
                points = inputs(doubtful)
                chunks = torch.split(points, CHUNK if self.device.type == "cpu" else 64 * CHUNK)
                scores = torch.cat([self.network.classify(chunk, maps) for chunk in chunks])
                labels[doubtful] = scores.argmax(1).byte().cpu().numpy()
        labels[view.sample] = sampled
        return labels
