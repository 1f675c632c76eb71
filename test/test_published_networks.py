"""Each block of the two papers' detectors against its formula."""

import math

import numpy as np
import pytest
from scenes import invoke

torch = pytest.importorskip("torch")

from weed_perception.training import architectures, box_losses  # noqa: E402
from weed_perception.training.yolov7.attention import RoutingAttention, SimAM  # noqa: E402
from weed_perception.training.yolov7.blocks import PartialConv  # noqa: E402
from weed_perception.training.yolov7.networks import Yolov7  # noqa: E402

# A 4x2 box at the origin and a 2x4 box at (2, 1): they share 2 of 14, inside a 5x4 box.
PAIRS = box_losses.BoxPairs(*torch.tensor([[[0.0, 0]], [[4, 2]], [[2, 1]], [[2, 4]]]))
IOU, DISTANCE = 1 / 7, 5 / 41


@pytest.mark.parametrize(("tiny", "millions"), [(True, 6.2), (False, 37.6)])
def test_the_base_networks_have_the_published_sizes(tiny, millions):
    count = sum(weight.numel() for weight in Yolov7(tiny, classes=80).parameters())
    assert count / 1e6 == pytest.approx(millions, abs=0.05)


def test_box_losses():
    aspect = 4 / math.pi**2 * (math.atan(2) - math.atan(0.5)) ** 2
    gamma = 2 - (1 - 2 * math.sin(math.asin(1 / math.sqrt(5)) - math.pi / 4) ** 2)
    distance = sum(1 - math.exp(-gamma * share**2) for share in (2 / 5, 1 / 4))
    assert box_losses.ciou_loss(PAIRS).item() == pytest.approx(
        1 - IOU + DISTANCE + aspect**2 / (1 - IOU + aspect)
    )
    assert box_losses.siou_loss(PAIRS).item() == pytest.approx(
        1 - IOU + distance / 2 + (1 - math.exp(-0.5)) ** 4
    )
    assert box_losses.focal_eiou_loss(PAIRS).item() == pytest.approx(
        IOU**0.5 * (1 - IOU + DISTANCE + 4 / 25 + 4 / 16)
    )
    wise = box_losses.WiseIou()
    loss = wise(PAIRS).item()
    outlier = (1 - IOU) / wise.mean
    assert 1 - IOU < wise.mean < 1
    assert loss == pytest.approx(
        outlier / (3 * 1.9 ** (outlier - 3)) * math.exp(DISTANCE) * (1 - IOU)
    )


def test_simam():
    x = torch.randn(2, 3, 5, 4, generator=torch.Generator().manual_seed(0))
    mean, variance = x.mean((2, 3), keepdim=True), x.var((2, 3), correction=0, keepdim=True)
    energy = 4 * (variance + 1e-4) / ((x - mean) ** 2 + 2 * variance + 2e-4)
    assert torch.allclose(SimAM()(x), x * torch.sigmoid(1 / energy), atol=1e-6)


def test_partial_convolution_touches_a_quarter():
    x, layer = torch.randn(1, 16, 5, 5), PartialConv(16)
    assert torch.equal(layer(x)[:, 4:], x[:, 4:]) and layer.part.weight.shape == (4, 4, 3, 3)
    assert torch.equal(layer(x)[:, :4], torch.conv2d(x[:, :4], layer.part.weight, padding=1))


def test_routing_attention_against_a_plain_loop():
    qkv = torch.randn(2, 3 * 8, 4, 6, generator=torch.Generator().manual_seed(0))
    attended = RoutingAttention(8, regions=2, routes=2, heads=2).attend(qkv)
    windows = [np.s_[:, y : y + 2, x : x + 3] for y in (0, 2) for x in (0, 3)]
    for image, result in zip(qkv, attended, strict=True):
        query, key, value = (
            torch.stack([part[w].flatten(1).T for w in windows]) for part in image.chunk(3)
        )
        for region, window in enumerate(windows):
            best = (key.mean(1) @ query[region].mean(0)).topk(2).indices
            for head in (np.s_[..., :4], np.s_[..., 4:]):
                weights = (query[region][head] @ key[best].flatten(0, 1)[head].T / 2).softmax(1)
                wanted = weights @ value[best].flatten(0, 1)[head]
                assert torch.allclose(result[window].flatten(1).T[head], wanted, atol=1e-5)


def test_every_step_of_an_ablation_changes_something():
    def fingerprint(arch):
        built = architectures.build(arch)
        return (
            str(built.network),
            type(built.loss.keywords["box_loss"]),
            getattr(built.loss.keywords["box_loss"], "__name__", ""),
            built.info.equalise,
        )

    for steps in architectures.ABLATIONS.values():
        assert len(set(map(fingerprint, steps))) == len(steps)


@pytest.mark.parametrize("paper", ["pak-choi", "cabbage"])
def test_each_paper_trains_exports_and_runs(paper, tmp_path, monkeypatch):
    monkeypatch.setitem(architectures.ABLATIONS, paper, [architectures.PAPERS[paper]])
    monkeypatch.setattr("weed_perception.training.workflow._BATCH_SIZES", {"cpu": 2, "cuda": 2})
    invoke("simulate", "--out", tmp_path / "data", "--stills", 4)
    ran = invoke("ablate", paper, tmp_path / "data", "--out", tmp_path / "out", "--minutes", 0.01)
    assert ran.code == 0 and architectures.PAPERS[paper] in ran.text and "crop AP50" in ran.text
