"""The two papers' attention blocks."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class SimAM(nn.Module):
    """Weighs each value by how far it stands out in its channel. It has no parameters."""

    def forward(self, features: Tensor) -> Tensor:
        """Return X * sigmoid(1 / e)."""
        squares = (features - features.mean((2, 3), keepdim=True)).square()
        variance = squares.mean((2, 3), keepdim=True)
        return features * torch.sigmoid(squares / (4 * (variance + 1e-4)) + 0.5)


class RoutingAttention(nn.Module):
    """BiFormer's bi-level routing attention, as a residual block."""

    def __init__(self, channels: int, regions: int = 4, routes: int = 4, heads: int = 8) -> None:
        """The map is cut into `regions` x `regions`, and each attends to its best `routes`."""
        super().__init__()
        self.regions, self.routes, self.heads = regions, routes, heads
        self.norm = nn.BatchNorm2d(channels, momentum=0.03)
        self.qkv = nn.Conv2d(channels, 3 * channels, 1)
        self.local = nn.Conv2d(channels, channels, 5, 1, 2, groups=channels)
        self.out = nn.Conv2d(channels, channels, 1)

    def attend(self, qkv: Tensor) -> Tensor:
        """Attend over stacked queries, keys and values, whose sides divide evenly."""
        side, count = self.regions, self.regions**2
        batch, channels, height, width = qkv.shape
        depth = channels // 3 // self.heads
        cells = qkv.reshape(batch, 3, -1, side, height // side, side, width // side)
        query, key, value = cells.permute(1, 0, 3, 5, 4, 6, 2).reshape(
            3, batch, count, -1, channels // 3
        )
        affinity = query.mean(2) @ key.mean(2).transpose(1, 2)
        routed = (
            affinity.topk(self.routes).indices
            + count * torch.arange(batch, device=qkv.device)[:, None, None]
        )

        def by_head(tokens: Tensor) -> Tensor:
            return tokens.reshape(batch * count, -1, self.heads, depth).transpose(1, 2)

        keys, values = (by_head(part.flatten(0, 1)[routed]) for part in (key, value))
        weights = (by_head(query) @ keys.transpose(2, 3) * depth**-0.5).softmax(-1)
        mixed = (
            (weights @ values)
            .transpose(1, 2)
            .reshape(batch, side, side, height // side, width // side, -1)
        )
        return torch.reshape(mixed.permute(0, 5, 1, 3, 2, 4), (batch, -1, height, width))

    def forward(self, features: Tensor) -> Tensor:
        """Attend, with a depthwise convolution of the values for local context."""
        height, width = features.shape[2:]
        qkv = self.qkv(self.norm(features))
        right, below = (
            (self.regions - size % self.regions) % self.regions for size in (width, height)
        )
        attended = self.attend(functional.pad(qkv, (0, right, 0, below)))[:, :, :height, :width]
        change: Tensor = self.out(attended + self.local(qkv[:, -self.local.in_channels :]))
        return features + change
