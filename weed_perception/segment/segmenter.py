"""From a sighting to the mask and the targets."""

from dataclasses import dataclass

import cv2
import numpy as np

from belt_guidance.types import Rows
from weed_perception.arrays import Image, above
from weed_perception.classes import CROP, PROTECTED, SOIL, WEED
from weed_perception.detections import Maps, odds_level
from weed_perception.ignore import ignored_pixels
from weed_perception.segment import protection
from weed_perception.segment.exg import exg_mask
from weed_perception.segment.familiarity import UNKNOWN_CROP, Familiarity
from weed_perception.segment.from_boxes import maps_from_boxes, maps_from_mask
from weed_perception.segment.measuring import Candidates
from weed_perception.segment.sharpen import is_noise, sharpened, with_weed_boxes
from weed_perception.segment.targets import TargetMap, Targets
from weed_perception.settings import Settings
from weed_perception.sighting import Scene, Sighting


@dataclass(frozen=True)
class Weeding:
    """What may be treated. `state` is `ok`, `unknown_crop`, or `stale` for a useless frame."""

    mask: Image
    targets: Targets
    state: str
    reason: str
    too_small: int  # Weeds in this frame that are shorter than `weeds.min_size_mm`.


def _mask(vegetation: Image, crop: Image, weed: Image) -> Image:
    """Combine masks of 0 and 255: vegetation is protected, except where it is crop or weed."""
    return (vegetation & PROTECTED) ^ (crop & (PROTECTED ^ CROP)) ^ (weed & (PROTECTED ^ WEED))


class Segmenter:
    """Marks crop, weed and doubt, and keeps the targets."""

    def __init__(self, settings: Settings, first_id: int = 1) -> None:
        self.settings = settings
        self._first_id = first_id
        self._stamp_s = -np.inf
        self._reset()

    def _reset(self) -> None:
        self._targets = TargetMap(self._first_id)
        self._familiarity = Familiarity()

    def _maps(self, sighting: Sighting, scene: Scene) -> tuple[Image, Maps]:
        """Return the chosen method's vegetation as 0 or 255, and its maps at the image's size."""
        found, size = sighting.detections, sighting.camera.size
        boxes = found.boxes_px[(found.kinds == CROP) & (found.scores >= protection.SURE_SCORE)]
        if self.settings.segment.method == "exg":
            maps = maps_from_mask(exg_mask(scene.image, boxes), boxes)
            vegetation = maps.vegetation
        elif scene.maps:
            levels = with_weed_boxes(scene.maps.vegetation, found)
            vegetation = sharpened(scene.maps.vegetation, levels, scene.image)
            maps = Maps(levels, cv2.resize(scene.maps.crop, size))
        else:
            maps = maps_from_boxes(scene.image, boxes)
            vegetation = maps.vegetation
        ignored = ignored_pixels(self.settings.camera.ignore_polygon, size)
        return vegetation if ignored is None else cv2.subtract(vegetation, ignored), maps

    def segment(self, sighting: Sighting, scene: Scene, rows: Rows) -> Weeding:
        """Return the frame's mask, at the reduced image's size, and all current targets."""
        if sighting.motion.stamp_s < self._stamp_s:
            self._reset()
        self._stamp_s = sighting.motion.stamp_s
        if sighting.fault:
            nothing = np.zeros(sighting.camera.size[::-1], np.uint8)
            return Weeding(nothing, Targets.none(), "stale", sighting.fault, 0)
        settings = self.settings
        vegetation, maps = self._maps(sighting, scene)
        crop = cv2.bitwise_and(vegetation, above(maps.crop, odds_level(0)))
        weed = cv2.subtract(vegetation, crop)
        if settings.segment.protect:
            bars = protection.weed_bars(sighting, rows, crop, settings)
            weed = cv2.bitwise_and(weed, cv2.compare(maps.crop, bars, cv2.CMP_LT))
        mask = _mask(vegetation, crop, weed)

        candidates = Candidates.of(weed, sighting)
        patches = candidates.patches
        noise = is_noise(patches, maps.vegetation, scene.image)
        values = np.where(noise, SOIL, WEED).astype(np.uint8)
        if settings.segment.protect:
            values[protection.suspects(candidates, scene.image, maps.crop, rows, settings)] = (
                PROTECTED
            )
        mask.put(patches.pixels, patches.spread(values))
        weeds, too_small = candidates.weeds(values == WEED, sighting, rows.belts, settings.weeds)
        targets = self._targets.update(
            weeds, mask, sighting.camera, sighting.motion, settings.weeds.keep_m
        )
        if settings.segment.protect and self._familiarity.is_unknown(
            sighting, rows, vegetation, crop, candidates.points_m[values == WEED], targets
        ):
            if self._familiarity.may_be_seedlings:
                self._targets.clear()  # A crop that is recognised later vouches for none of these.
            return Weeding(
                _mask(vegetation, crop, np.zeros_like(weed)),
                Targets.none(),
                "unknown_crop",
                UNKNOWN_CROP,
                0,
            )
        return Weeding(mask, targets, "ok", "", too_small)
