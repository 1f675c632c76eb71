"""The published detectors' loss: anchors of a fitting shape, in the cells nearest each plant."""

import torch
from torch import Tensor
from torch.nn import functional

from weed_perception.training import examples
from weed_perception.training.batches import Batch
from weed_perception.training.box_losses import BoxLoss, BoxPairs
from weed_perception.training.yolov7.networks import ANCHORS_PX, STRIDES, decode_boxes

_MAX_SHAPE_RATIO = 4.0
_LEVEL_WEIGHTS = (4.0, 1.0, 0.4)
_BOX_GAIN, _OBJECT_GAIN, _CLASS_GAIN = 0.05, 0.35, 0.02


def _matches(
    centres: Tensor, sizes: Tensor, level: int, grid: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return plants, anchors and cells: a plant's own cell and its nearer neighbour each way."""
    ratios = sizes[:, None] / ANCHORS_PX[level].to(sizes)
    plants, anchors = torch.nonzero(
        torch.maximum(ratios, 1 / ratios).amax(2) < _MAX_SHAPE_RATIO, as_tuple=True
    )
    places = centres[plants] / STRIDES[level]
    toward = torch.where(places % 1 < 0.5, -1, 1)
    steps = toward[:, None] * toward.new_tensor([[0, 0], [1, 0], [0, 1]])
    cells = (places.long()[:, None] + steps).flatten(0, 1)
    inside = ((cells >= 0) & (cells < grid)).all(1)
    return plants.repeat_interleave(3)[inside], anchors.repeat_interleave(3)[inside], cells[inside]


def yolov7_loss(outputs: tuple[Tensor, ...], batch: Batch, box_loss: BoxLoss) -> Tensor:
    """Return the loss of boxes, objectness and classes over the three levels."""
    sizes = batch.boxes_px[:, 2:] - batch.boxes_px[:, :2]
    centres = batch.boxes_px[:, :2] + sizes / 2
    total = sizes.new_zeros(())
    for level, raw in enumerate(outputs):
        stride = STRIDES[level]
        plants, anchors, cells = _matches(
            centres, sizes, level, batch.owners.new_tensor(raw.shape[3:1:-1])
        )
        where = (batch.owners[plants], anchors, cells[:, 1], cells[:, 0])
        wanted = torch.zeros_like(raw[..., 4])
        if len(plants):
            answers = raw[where]
            guess = decode_boxes(answers, cells, ANCHORS_PX[level].to(sizes)[anchors], stride)
            pairs = BoxPairs(*guess, centres[plants], sizes[plants])
            wanted[where] = pairs.iou().detach()
            classes = functional.one_hot(batch.classes[plants], raw.shape[-1] - 5).float()
            total = total + _BOX_GAIN * box_loss(pairs).mean()
            total = total + _CLASS_GAIN * functional.binary_cross_entropy_with_logits(
                answers[:, 5:], classes
            )
        flags = batch.flags[:, None, stride // 2 :: stride, stride // 2 :: stride]
        labelled = ((flags & examples.NO_CROP_LABELS) == 0) | (wanted > 0)
        objectness = functional.binary_cross_entropy_with_logits(
            raw[..., 4], wanted, labelled.float()
        )
        total = total + _OBJECT_GAIN * _LEVEL_WEIGHTS[level] * objectness
    return total * len(batch.images)
