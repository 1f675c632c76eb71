"""YOLOv7's building blocks, and the partial convolution of the pak choi paper."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Callable[[], nn.Module]


def conv(inputs: int, outputs: int, kernel: int, act: Activation, stride: int = 1) -> nn.Sequential:
    """Return a convolution with batch norm and an activation."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs, momentum=0.03),
        act(),
    )


class PartialConv(nn.Module):
    """A 3x3 convolution over the first quarter of the channels; the rest pass unchanged."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.part = nn.Conv2d(channels // 4, channels // 4, 3, 1, 1, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        """Convolve a quarter."""
        quarter = self.part.in_channels
        return torch.cat([self.part(features[:, :quarter]), features[:, quarter:]], 1)


class Elan(nn.Module):
    """Two 1x1 branches and a chain of 3x3 convolutions, every `tap`-th of which is gathered."""

    def __init__(
        self,
        inputs: int,
        widths: tuple[int, int, int],
        act: Activation,
        depth: int = 2,
        tap: int = 1,
        partial: bool = False,
    ) -> None:
        """`widths` are those of the branches, the chain and the output."""
        super().__init__()
        branch, chain, outputs = widths
        self.tap = tap
        self.short, self.long = conv(inputs, branch, 1, act), conv(inputs, branch, 1, act)
        self.chain = nn.ModuleList(
            nn.Sequential(PartialConv(chain), nn.BatchNorm2d(chain, momentum=0.03), act())
            if partial
            else conv(chain if step else branch, chain, 3, act)
            for step in range(depth)
        )
        self.gather = conv(2 * branch + depth // tap * chain, outputs, 1, act)

    def forward(self, features: Tensor) -> Tensor:
        """Aggregate the paths."""
        paths = [self.short(features), self.long(features)]
        features = paths[-1]
        for step, layer in enumerate(self.chain, 1):
            features = layer(features)
            if step % self.tap == 0:
                paths.append(features)
        gathered: Tensor = self.gather(torch.cat(paths, 1))
        return gathered


class Parallel(nn.ModuleList):
    """Branches on one input, joined along the channels."""

    def forward(self, features: Tensor) -> Tensor:
        """Run every branch."""
        return torch.cat([branch(features) for branch in self], 1)


def pooled_and_strided(inputs: int, half: int, act: Activation) -> nn.Module:
    """Halve the size twice over, by pooling and by stride; gives 2 x `half` channels."""
    pooled = nn.Sequential(nn.MaxPool2d(2), conv(inputs, half, 1, act))
    return Parallel(
        [pooled, nn.Sequential(conv(inputs, half, 1, act), conv(half, half, 3, act, 2))]
    )


class _Pyramid(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        levels = [features]
        for _ in range(3):  # Repeating 5x5 gives 5, 9 and 13.
            levels.append(functional.max_pool2d(levels[-1], 5, 1, 2))
        return torch.cat(levels, 1)


def pyramid_pooling(inputs: int, width: int, act: Activation, deep: bool) -> nn.Module:
    """Return cross-stage spatial pyramid pooling; the full network's is `deep`."""
    before = [conv(width, width, 3, act), conv(width, width, 1, act)] if deep else []
    after = [conv(width, width, 3, act)] if deep else []
    main = [
        conv(inputs, width, 1, act),
        *before,
        _Pyramid(),
        conv(4 * width, width, 1, act),
        *after,
    ]
    both = Parallel([nn.Sequential(*main), conv(inputs, width, 1, act)])
    return nn.Sequential(both, conv(2 * width, width, 1, act))


class RepConv(nn.Module):
    """A 3x3 and a 1x1 convolution, summed."""

    def __init__(self, inputs: int, outputs: int, act: Activation) -> None:
        super().__init__()
        self.wide, self.narrow = (conv(inputs, outputs, k, nn.Identity) for k in (3, 1))
        self.act = act()

    def forward(self, features: Tensor) -> Tensor:
        """Sum the branches."""
        summed: Tensor = self.act(self.wide(features) + self.narrow(features))
        return summed
