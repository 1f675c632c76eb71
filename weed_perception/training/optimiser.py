"""Muon for the hidden convolutions and AdamW for the rest.

Muon steps along the orthogonalised momentum, which lets a small network learn in far fewer steps.
torch's own takes only matrices, in bfloat16, which crawls on processors without that type.
"""

from typing import Any

import torch
from torch import Tensor, nn

_RATE = 3e-3
_DECAY = 0.05
_MOMENTUM = 0.95


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push all singular values toward one, by a quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


class Optimiser:
    """Updates a network's weights from their gradients."""

    def __init__(self, network: nn.Module) -> None:
        # A convolution with no bias feeds a batch norm, which makes it a hidden layer.
        self._hidden = [
            layer.weight
            for layer in network.modules()
            if isinstance(layer, nn.Conv2d) and layer.bias is None and layer.groups == 1
        ]
        self._momenta = [torch.zeros_like(weight) for weight in self._hidden]
        taken = set(map(id, self._hidden))
        rest = [weight for weight in network.parameters() if id(weight) not in taken]
        self._adam = torch.optim.AdamW(rest, _RATE, betas=(0.9, 0.99), weight_decay=0.0, fused=True)

    @torch.no_grad()
    def step(self, pace: float) -> None:
        """Take one step, at that share of the full learning rate."""
        rate = _RATE * pace
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        for weight, momentum in zip(self._hidden, self._momenta, strict=True):
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            ahead = weight.grad.lerp(momentum, _MOMENTUM).flatten(1)
            direction = _orthogonalise(ahead).reshape(weight.shape)
            size = 0.2 * max(ahead.shape) ** 0.5  # Matches the size of an Adam step.
            weight.mul_(1 - rate * _DECAY).add_(direction, alpha=-rate * size)

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint needs."""
        return {"adam": self._adam.state_dict(), "momenta": self._momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from a checkpoint."""
        self._adam.load_state_dict(state["adam"])
        for momentum, saved in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
