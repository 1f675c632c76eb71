"""YOLOv7-tiny and YOLOv7, with each paper's changes as switches."""

from collections.abc import Collection
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from weed_perception.training.yolov7 import blocks
from weed_perception.training.yolov7.attention import RoutingAttention, SimAM
from weed_perception.training.yolov7.blocks import Activation, Elan, conv

STRIDES = (8, 16, 32)
ANCHORS_PX = torch.tensor(
    [
        [[10, 13], [16, 30], [33, 23]],
        [[30, 61], [62, 45], [59, 119]],
        [[116, 90], [156, 198], [373, 326]],
    ],
    dtype=torch.float32,
)


def _tiny_backbone(act: Activation, switches: Collection[str]) -> list[nn.Module]:
    def stage(inputs: int) -> nn.Sequential:
        elan = Elan(inputs, (inputs, inputs, 2 * inputs), act, partial="pconv" in switches)
        return nn.Sequential(nn.MaxPool2d(2), elan)

    stem = [conv(3, 32, 3, act, 2), conv(32, 64, 3, act, 2), Elan(64, (32, 32, 64), act)]
    return [nn.Sequential(*stem, stage(64)), stage(128), stage(256)]


def _full_backbone(act: Activation, switches: Collection[str]) -> list[nn.Module]:
    def elan(inputs: int, width: int) -> Elan:
        return Elan(
            inputs,
            (width, width, 4 * width),
            act,
            depth=4,
            tap=2,
            partial="pconv" in switches and width > 64,
        )

    def stage(inputs: int, width: int) -> nn.Sequential:
        return nn.Sequential(
            blocks.pooled_and_strided(inputs, inputs // 2, act), elan(inputs, width)
        )

    stem = [
        conv(3, 32, 3, act),
        conv(32, 64, 3, act, 2),
        conv(64, 64, 3, act),
        conv(64, 128, 3, act, 2),
    ]
    return [nn.Sequential(*stem, elan(128, 64), stage(256, 128)), stage(512, 256), stage(1024, 256)]


def _by_anchor(answers: Tensor) -> Tensor:
    """Split the channels among the three anchors. `unflatten` would export fixed sizes."""
    return answers.reshape(answers.shape[0], 3, -1, answers.shape[2], answers.shape[3])


class _DecoupledHead(nn.Module):
    """One branch for the class, another for the box and objectness."""

    def __init__(self, inputs: int, classes: int, act: Activation, width: int = 256) -> None:
        super().__init__()
        self.stem = conv(inputs, width, 1, act)
        self.locate, self.classify = (
            nn.Sequential(
                conv(width, width, 3, act),
                conv(width, width, 3, act),
                nn.Conv2d(width, 3 * size, 1),
            )
            for size in (5, classes)
        )

    def forward(self, features: Tensor) -> Tensor:
        features = self.stem(features)
        parts = [_by_anchor(branch(features)) for branch in (self.locate, self.classify)]
        return torch.cat(parts, 2).flatten(1, 2)


def decode_boxes(
    raw: Tensor, cells: Tensor, anchors_px: Tensor, stride: int
) -> tuple[Tensor, Tensor]:
    """Return centres and sizes in pixels."""
    squashed = raw[..., :4].sigmoid() * 2
    return (squashed[..., :2] - 0.5 + cells) * stride, squashed[..., 2:].square() * anchors_px


class Yolov7(nn.Module):
    """Gives each level's raw answers while training, else one N x boxes x (5 + classes) tensor."""

    def __init__(self, tiny: bool, switches: Collection[str] = (), classes: int = 2) -> None:
        super().__init__()
        act: Activation = partial(nn.LeakyReLU, 0.1) if tiny and "silu" not in switches else nn.SiLU
        stages = (_tiny_backbone if tiny else _full_backbone)(act, switches)
        taps = (128, 256, 512) if tiny else (512, 1024, 1024)
        if "biformer" in switches:
            stages[2] = nn.Sequential(stages[2], RoutingAttention(taps[2]))
        self.stages = nn.ModuleList(stages)
        fine, middle, coarse = widths = (64, 128, 256) if tiny else (128, 256, 512)

        def fuse(width: int) -> nn.Module:
            shape = (width // 2 if tiny else width, width // 2, width)
            elan = Elan(2 * width, shape, act, depth=2 if tiny else 4)
            return nn.Sequential(elan, SimAM()) if "simam" in switches else elan

        def down(width: int) -> nn.Module:
            return (
                conv(width, 2 * width, 3, act, 2)
                if tiny
                else blocks.pooled_and_strided(width, width, act)
            )

        def head(width: int) -> nn.Module:
            widen = (
                conv(width, 2 * width, 3, act) if tiny else blocks.RepConv(width, 2 * width, act)
            )
            if "decoupled" in switches:
                return nn.Sequential(widen, _DecoupledHead(2 * width, classes, act))
            return nn.Sequential(widen, nn.Conv2d(2 * width, 3 * (5 + classes), 1))

        self.pool = blocks.pyramid_pooling(taps[2], coarse, act, deep=not tiny)
        self.narrow = nn.ModuleList([conv(coarse, middle, 1, act), conv(middle, fine, 1, act)])
        self.lateral = nn.ModuleList([conv(taps[1], middle, 1, act), conv(taps[0], fine, 1, act)])
        self.fuse = nn.ModuleList(map(fuse, (middle, fine, middle, coarse)))
        self.down = nn.ModuleList(map(down, (fine, middle)))
        self.heads = nn.ModuleList(map(head, widths))
        self.register_buffer("anchors_px", ANCHORS_PX.clone(), persistent=False)
        prior = torch.zeros(5 + classes)
        prior[4] = -5.0  # Nearly every anchor is background.
        self.register_buffer("prior", prior, persistent=False)

    def _decoded(self, raw: Tensor, level: int) -> Tensor:
        rows, columns = torch.meshgrid(
            torch.arange(raw.shape[2]), torch.arange(raw.shape[3]), indexing="ij"
        )
        cells = torch.stack([columns, rows], -1).to(raw)
        anchors_px = self.get_buffer("anchors_px")[level, :, None, None]
        boxes = decode_boxes(raw, cells, anchors_px, STRIDES[level])
        return torch.cat([*boxes, raw[..., 4:].sigmoid()], -1).flatten(1, 3)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Run the backbone, the path up and down the pyramid, and the heads."""
        taps = []
        for stage in self.stages:
            images = stage(images)
            taps.append(images)
        levels = [self.pool(taps[2])]
        for step in range(2):
            above = functional.interpolate(self.narrow[step](levels[0]), scale_factor=2.0)
            levels.insert(
                0, self.fuse[step](torch.cat([self.lateral[step](taps[1 - step]), above], 1))
            )
        for step in range(2):
            below = self.down[step](levels[step])
            levels[step + 1] = self.fuse[2 + step](torch.cat([below, levels[step + 1]], 1))
        raws = tuple(
            _by_anchor(head(level).float()).permute(0, 1, 3, 4, 2) + self.get_buffer("prior")
            for head, level in zip(self.heads, levels, strict=True)
        )
        if self.training:
            return raws
        return (torch.cat([self._decoded(raw, level) for level, raw in enumerate(raws)], 1),)
