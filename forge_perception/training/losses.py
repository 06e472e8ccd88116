"""PBNet's loss (its equations 8 to 10). CHBS-Net's is plain weighted cross-entropy."""

import torch
from torch import Tensor
from torch.nn import functional


def class_weights(counts: Tensor) -> Tensor:
    """Heavier for rare classes, but gently: inverse frequency would fatten them and cost IoU."""
    weights: Tensor = (counts.clamp(min=counts.sum() / 1000) / counts.max()) ** -0.25
    return weights


def lovasz_softmax(scores: Tensor, labels: Tensor) -> Tensor:
    """The Lovasz extension of 1 - IoU, averaged over the classes present. Scores are (N, C)."""
    truth = functional.one_hot(labels, scores.size(1)).T.to(scores.dtype)
    errors, order = (truth - scores.softmax(1).T).abs().contiguous().sort(1, descending=True)
    truth = truth.gather(1, order)
    total = truth.sum(1, keepdim=True)
    jaccard = 1 - (total - truth.cumsum(1)) / (total + (1 - truth).cumsum(1))
    steps = jaccard.diff(dim=1, prepend=torch.zeros_like(total))
    return (errors * steps).sum(1)[total[:, 0] > 0].mean()


def pbnet_loss(scores: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    entropy = functional.cross_entropy(scores, labels, weights, reduction="none")
    hardest = entropy.topk(max(1, len(entropy) // 4), sorted=False).values
    return entropy.mean() + 4 * hardest.mean() + 3 * lovasz_softmax(scores, labels)
