"""The default network: boxes, stems and a soil/crop/weed map from one pass.

It holds only dense convolutions, ReLU, sums and nearest-neighbour enlargement, which every ONNX
Runtime provider runs well and which lose little in int8. Fine outputs are packed into the channels
of a coarser map, so no convolution runs finer than stride 4.
"""

import math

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


def _enlarge(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


def _unpack(packed: Tensor, factor: int) -> Tensor:
    """Spread each cell's channels over factor x factor finer cells; channels come last."""
    batch, channels, height, width = packed.shape
    cells = packed.permute(0, 2, 3, 1).reshape(batch * height, width, factor, -1)
    return cells.transpose(1, 2).reshape(batch, height * factor, -1, channels // factor**2)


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
        at4 = self.down4(images)
        at8 = self.down8(at4)
        at16 = self.down16(at8)
        at16 = self.up16(at16 + _enlarge(self.from32(self.down32(at16))))
        at8 = self.up8(at8 + _enlarge(at16))
        at4 = self.up4(at4 + _enlarge(self.from8(at8)))
        return (
            _unpack(self.scores(at8), 2),
            _unpack(self.shapes(at8), 2),
            _unpack(self.vegetation(at4), 4).squeeze(3),
            _unpack(self.crop(at8), 2).squeeze(3),
        )
