"""Drawing batches of augmented windows from several sets of photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from weed_perception.classes import CROP, WEED
from weed_perception.colour import even_brightness
from weed_perception.labels.photo import LabelledPhoto
from weed_perception.model_format import ModelInfo
from weed_perception.training.examples import Example, load_example
from weed_perception.training.lighting import relight
from weed_perception.training.windows import Window, cut_window, join_windows, paste_plant

WINDOW_PX = 320
_CACHED_EXAMPLES = 3000  # At most 1.8 MB each.


@dataclass
class Batch:
    """Windows and their truth. All plants share rows; `owners` gives each one's window."""

    images: Tensor  # N x 3 x H x W, BGR, 0..1
    flags: Tensor
    boxes_px: Tensor
    classes: Tensor  # 0 crop, 1 weed
    stems_px: Tensor
    owners: Tensor


class WindowSampler:
    """An endless supply of windows. Each set is drawn from with its share, whatever its size."""

    def __init__(
        self,
        sets: Sequence[Sequence[LabelledPhoto]],
        shares: Sequence[float],
        info: ModelInfo,
        rng: np.random.Generator,
    ) -> None:
        self._sets = sets
        self._shares = np.divide(shares, sum(shares))
        self._input_pixels = info.input_size[0] * info.input_size[1]
        self._equalise = info.equalise
        self._rng = rng
        self._weeds_labelled = [
            any(photo.mask_path or photo.of_kind(WEED) for photo in photos) for photos in sets
        ]
        self._example = lru_cache(_CACHED_EXAMPLES)(self._load)

    def _load(self, which: int, index: int) -> Example:
        photo = self._sets[which][index]
        return load_example(photo, self._input_pixels, self._weeds_labelled[which])

    def draw_example(self) -> Example:
        """Return a random photo with its truth."""
        which = int(self._rng.choice(len(self._sets), p=self._shares))
        return self._example(which, int(self._rng.integers(len(self._sets[which]))))

    def draw_window(self) -> Window:
        """Return one augmented window."""
        rng = self._rng
        widths = [WINDOW_PX]
        if rng.random() < 0.4:
            split = int(rng.integers(WINDOW_PX // 4, 3 * WINDOW_PX // 4))
            widths = [split, WINDOW_PX - split]
        parts = [cut_window(self.draw_example(), (width, WINDOW_PX), rng) for width in widths]
        window = join_windows(*parts) if len(parts) == 2 else parts[0]
        if rng.random() < 0.45:
            for kind, most in ((CROP, 3), (WEED, 8)):
                donor = self.draw_example()
                for _ in range(rng.integers(most + 1)):
                    paste_plant(window, donor, kind, rng)
        window.image = relight(window.image, rng)
        if self._equalise:
            window.image = even_brightness(window.image)
        return window

    def draw_batch(self, size: int, device: torch.device) -> Batch:
        """Return that many windows as tensors."""
        windows = [self.draw_window() for _ in range(size)]

        def tensor(parts: list[np.ndarray], dtype: torch.dtype) -> Tensor:
            return torch.from_numpy(np.concatenate(parts)).to(device, dtype)

        images = tensor([window.image[None] for window in windows], torch.float32)
        return Batch(
            images=images.div_(255).permute(0, 3, 1, 2),
            flags=tensor([window.flags[None] for window in windows], torch.uint8),
            boxes_px=tensor([window.boxes_px for window in windows], torch.float32),
            classes=tensor([window.kinds - CROP for window in windows], torch.int64),
            stems_px=tensor([window.stems_px for window in windows], torch.float32),
            owners=tensor([np.full(len(w.kinds), i) for i, w in enumerate(windows)], torch.int64),
        )
