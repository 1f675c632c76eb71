"""The default network: boxes, stems and a soil/crop/weed map from one pass.

It holds only dense convolutions, ReLU, sums and nearest-neighbour enlargement, which every ONNX
Runtime provider runs well and which lose little in int8. Fine outputs are packed into the channels
of a coarser map, so no convolution runs finer than stride 4.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        nn.BatchNorm2d(outputs, momentum=0.03),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Module):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*(_convolution(channels, channels) for _ in range(depth)))

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.body(features)
        return features + change


def _enlarge(features: Tensor, rows: int) -> Tensor:
    """Double the size of a map that has so many rows."""
    if not torch.onnx.is_in_onnx_export():
        return functional.interpolate(features, scale_factor=2.0)
    # The same by copying whole pixels and rows, which ONNX Runtime does several times faster.
    pixels = features.permute(0, 2, 3, 1)
    lines = torch.cat([pixels, pixels], 3).reshape(1, rows, -1)
    doubled = torch.cat([lines, lines], 2).reshape(1, 2 * rows, -1, int(features.shape[1]))
    return doubled.permute(0, 3, 1, 2)


def _unpack(packed: Tensor, factor: int, shape: tuple[int, ...]) -> Tensor:
    """Spread each cell's channels over factor x factor finer cells, in that channels-last shape."""
    lines = shape[0] * shape[1] // factor
    cells = packed.permute(0, 2, 3, 1).reshape(lines, -1, factor, int(packed.shape[1]) // factor)
    return cells.transpose(1, 2).reshape(shape)


class PlantNet(nn.Module):
    """Takes BGR images scaled to 0..1; gives the outputs that `model_format` describes."""

    def __init__(self) -> None:
        super().__init__()
        self.down4 = nn.Sequential(_convolution(3, 32, 4, 4), _convolution(32, 32))
        self.down8 = nn.Sequential(_convolution(32, 48, 3, 2), _Residual(48, 2))
        self.down16 = nn.Sequential(_convolution(48, 96, 3, 2), _Residual(96, 2))
        self.down32 = nn.Sequential(_convolution(96, 128, 3, 2), _Residual(128, 2))
        self.from32 = _convolution(128, 96, 1)
        self.up16 = _convolution(96, 48)
        self.up8 = nn.Sequential(_convolution(48, 64), _convolution(64, 96, 1))
        self.from8 = _convolution(96, 32, 1)
        self.up4 = _convolution(32, 32, 1)
        self.scores = nn.Conv2d(96, 2 * 4, 1)
        self.shapes = nn.Conv2d(96, 6 * 4, 1)
        self.vegetation = nn.Conv2d(32, 16, 1)
        self.crop = nn.Conv2d(96, 4, 1)
        assert self.scores.bias is not None
        nn.init.constant_(self.scores.bias, math.log(0.003))  # Nearly every anchor is background.

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Return scores, shapes, vegetation and crop."""
        # Sizes come from the image alone: asking an int8 map for its shape dequantises it.
        batch, _, height, width = images.shape
        at4 = self.down4(images)
        at8 = self.down8(at4)
        at16 = self.down16(at8)
        at16 = self.up16(at16 + _enlarge(self.from32(self.down32(at16)), height // 32))
        at8 = self.up8(at8 + _enlarge(at16, height // 16))
        at4 = self.up4(at4 + _enlarge(self.from8(at8), height // 8))
        anchors = (batch, height // 4, width // 4)
        return (
            _unpack(self.scores(at8), 2, (*anchors, 2)),
            _unpack(self.shapes(at8), 2, (*anchors, 6)),
            _unpack(self.vegetation(at4), 4, (batch, height, width)),
            _unpack(self.crop(at8), 2, anchors),
        )
