"""Losses between predicted and true boxes, each given as centres and sizes."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

_EPSILON = 1e-7


@dataclass
class BoxPairs:
    """Predicted boxes beside the boxes that they should be. The last axis is x, y."""

    centres: Tensor
    sizes: Tensor
    true_centres: Tensor
    true_sizes: Tensor

    def _edges(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        half, true_half = self.sizes / 2, self.true_sizes / 2
        return (
            self.centres - half,
            self.centres + half,
            self.true_centres - true_half,
            self.true_centres + true_half,
        )

    def iou(self) -> Tensor:
        """Return intersection over union."""
        low, high, true_low, true_high = self._edges()
        overlap = _area((torch.minimum(high, true_high) - torch.maximum(low, true_low)).clamp(0))
        return overlap / (_area(self.sizes) + _area(self.true_sizes) - overlap + _EPSILON)

    def enclosing_sizes(self) -> Tensor:
        """Return the width and height of the smallest box round both."""
        low, high, true_low, true_high = self._edges()
        return torch.maximum(high, true_high) - torch.minimum(low, true_low) + _EPSILON

    def centre_distance_squared(self) -> Tensor:
        """Return the squared distance between centres."""
        return (self.centres - self.true_centres).square().sum(-1)


def _area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]


def ciou_loss(pairs: BoxPairs) -> Tensor:
    """Complete IoU: overlap, centre distance and aspect ratio."""
    iou = pairs.iou()
    distance = pairs.centre_distance_squared() / pairs.enclosing_sizes().square().sum(-1)
    slants = [torch.atan2(size[..., 0], size[..., 1]) for size in (pairs.sizes, pairs.true_sizes)]
    aspect = (2 / torch.pi * (slants[0] - slants[1])).square()
    return 1 - iou + distance + aspect * (aspect / (1 - iou + aspect + _EPSILON)).detach()


def siou_loss(pairs: BoxPairs) -> Tensor:
    """SCYLLA IoU: overlap, a distance cost that depends on direction, and shape."""
    apart = (pairs.centres - pairs.true_centres).abs()
    angle = 2 * _area(apart) / (pairs.centre_distance_squared() + _EPSILON)  # sin(2 alpha)
    distance = 1 - torch.exp((angle[..., None] - 2) * (apart / pairs.enclosing_sizes()).square())
    misshape = (pairs.sizes - pairs.true_sizes).abs() / torch.maximum(pairs.sizes, pairs.true_sizes)
    return 1 - pairs.iou() + (distance + (1 - torch.exp(-misshape)) ** 4).sum(-1) / 2


def focal_eiou_loss(pairs: BoxPairs) -> Tensor:
    """Efficient IoU, with width and height apart, weighed by the root of the overlap."""
    iou, enclosing = pairs.iou(), pairs.enclosing_sizes()
    distance = pairs.centre_distance_squared() / enclosing.square().sum(-1)
    sides = ((pairs.sizes - pairs.true_sizes) / enclosing).square().sum(-1)
    return iou.detach().sqrt() * (1 - iou + distance + sides)


class WiseIou:
    """WIoU v3: it spends the gradient on boxes of middling quality, judged by a running mean."""

    ALPHA, DELTA, MOMENTUM = 1.9, 3.0, 0.01

    def __init__(self) -> None:
        self.mean = 1.0

    def __call__(self, pairs: BoxPairs) -> Tensor:
        """Return r * R * L_IoU."""
        plain = 1 - pairs.iou()
        self.mean += self.MOMENTUM * (float(plain.detach().mean()) - self.mean)
        reach = torch.exp(
            pairs.centre_distance_squared() / pairs.enclosing_sizes().detach().square().sum(-1)
        )
        outlier = plain.detach() / self.mean
        focus: Tensor = outlier / (self.DELTA * self.ALPHA ** (outlier - self.DELTA))
        return focus * reach * plain


BoxLoss = Callable[[BoxPairs], Tensor]
