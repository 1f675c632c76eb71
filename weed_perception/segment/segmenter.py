"""From a sighting to the mask and the targets."""

from dataclasses import dataclass

import cv2
import numpy as np

from belt_guidance.types import Rows
from weed_perception.arrays import Floats, Image
from weed_perception.classes import CROP, PROTECTED, SOIL, WEED
from weed_perception.detections import Maps, odds_level
from weed_perception.ignore import ignored_pixels
from weed_perception.observer import Scene, Sighting
from weed_perception.segment import protection
from weed_perception.segment.exg import exg_mask
from weed_perception.segment.familiarity import UNKNOWN_CROP, Familiarity
from weed_perception.segment.from_boxes import DOUBT, LIKELY_WEED, SURE_CROP, maps_from_boxes
from weed_perception.segment.patches import Patches
from weed_perception.segment.targets import TargetMap, Targets, Weeds
from weed_perception.settings import Settings

_PIECE_M = 0.08  # A mat of weeds gets one target for each square of this size that it covers.


@dataclass(frozen=True)
class Weeding:
    """What may be treated. `state` is `ok`, `unknown_crop`, or `stale` for a useless frame."""

    mask: Image
    targets: Targets
    state: str
    reason: str
    too_small: int  # Weeds in this frame that are shorter than `weeds.min_size_mm`.


@dataclass(frozen=True)
class _Measured:
    points_m: Floats
    areas_m2: Floats
    lengths_m: Floats


def _measure(patches: Patches, thickness: Image, sighting: Sighting) -> _Measured:
    hearts, boxes = patches.hearts_px(thickness), patches.boxes_px()
    scale = sighting.camera.metres_per_pixel(hearts)
    sides = boxes[:, 2:] - boxes[:, :2]
    # A slanted streak is as long as its box's diagonal, and a full blob as long as its box.
    empty = 1 - patches.areas_px / sides.prod(1)
    lengths = np.hypot(sides.max(1), sides.min(1) * empty)
    return _Measured(
        sighting.camera.to_ground(hearts), patches.areas_px * scale**2, lengths * scale
    )


class Segmenter:
    """Marks crop, weed and doubt, and keeps the targets."""

    def __init__(self, settings: Settings, first_id: int = 1) -> None:
        self.settings = settings
        self._first_id = first_id
        self._stamp_s = -np.inf
        self.reset()

    def reset(self) -> None:
        """Forget all earlier frames."""
        self._targets = TargetMap(self._first_id)
        self._familiarity = Familiarity()
        self._known: Targets | None = None

    def _maps(self, sighting: Sighting, scene: Scene) -> Maps:
        found = sighting.detections
        boxes = found.boxes_px[(found.kinds == CROP) & (found.scores >= protection.SURE_SCORE)]
        if self.settings.segment.method == "exg":
            mask = exg_mask(scene.image, boxes)
            levels = np.array([DOUBT, SURE_CROP, LIKELY_WEED], np.uint8)[mask]
            return Maps(cv2.compare(mask, (SOIL,), cv2.CMP_NE), levels)
        return scene.maps or maps_from_boxes(scene.image, boxes)

    def _suspects(
        self, patches: Patches, weeds: _Measured, levels: Image, sighting: Sighting, rows: Rows
    ) -> np.ndarray:
        sure = patches.mean_of(levels) < protection.NEAR_CROP_BAR
        widths_m = 2 * np.sqrt(weeds.areas_m2 / np.pi)
        suspect = protection.suspect_patches(weeds.points_m, widths_m, sure, rows, self.settings)
        # What the image's edge cuts may be the tip of a crop's leaf.
        boxes = patches.boxes_px()
        cut = (boxes[:, :2] == 0).any(1) | (boxes[:, 2:] == sighting.camera.size).any(1)
        return suspect | (cut & ~sure)

    def _in_pieces(self, patches: Patches, chosen: np.ndarray, sighting: Sighting) -> Patches:
        """Cut mats along a grid that is fixed to the ground, so that the pieces keep their ids."""
        inside = patches.spread(chosen)
        pixels_px = np.column_stack([patches.columns[inside], patches.rows[inside]]) + 0.5
        ground = sighting.motion.pose.to_parent(sighting.camera.to_ground(pixels_px))
        cells = np.floor(ground / _PIECE_M).astype(int) % 256
        keys = patches.spread(np.arange(len(patches)))[inside] * 65536 + cells @ (256, 1)
        return Patches(patches.pixels[inside], keys, sighting.camera.size[0])

    def _weeds(self, parts: list[tuple[_Measured, np.ndarray]], rows: Rows) -> Weeds:
        points = np.vstack([part.points_m[chosen] for part, chosen in parts])
        beside_m = protection.distance_to_belts_m(points, rows.belts)
        return Weeds(
            points,
            np.concatenate([part.areas_m2[chosen] for part, chosen in parts]),
            np.concatenate([part.lengths_m[chosen] for part, chosen in parts]) / 2,
            # With no belt known, a weed cannot be said to be clear of the row.
            (beside_m <= self.settings.weeds.in_row_mm / 1000) | (not rows.belts),
        )

    def segment(self, sighting: Sighting, scene: Scene, rows: Rows) -> Weeding:
        """Return the frame's mask, at the reduced image's size, and all current targets."""
        if sighting.motion.stamp_s < self._stamp_s:
            self.reset()
        self._stamp_s = sighting.motion.stamp_s
        settings, camera = self.settings, sighting.camera
        maps = self._maps(sighting, scene)
        vegetation, levels = maps.vegetation, cv2.resize(maps.crop, camera.size)
        ignored = ignored_pixels(settings.camera.ignore_polygon, camera.size)
        if sighting.fault:
            vegetation = np.zeros_like(vegetation)
        elif ignored is not None:
            vegetation = cv2.subtract(vegetation, ignored)
        crop = vegetation & cv2.compare(levels, (odds_level(0),), cv2.CMP_GT)
        weed = vegetation & ~crop
        if settings.segment.protect:
            weed &= cv2.compare(
                levels, protection.weed_bars(sighting, rows, crop, settings), cv2.CMP_LT
            )
        mask: Image = (
            (vegetation & PROTECTED) ^ (crop & (PROTECTED ^ CROP)) ^ (weed & (PROTECTED ^ WEED))
        )

        patches, thickness = Patches.of(weed), cv2.blur(weed, (5, 5))
        weeds = _measure(patches, thickness, sighting)
        chosen = np.ones(len(patches), bool)
        unknown = False
        if settings.segment.protect:
            known = self._known
            around = (
                (known.points_base_m, known.areas_m2)
                if known and len(known) > len(patches)
                else (weeds.points_m, weeds.areas_m2)
            )
            unknown = self._familiarity.is_unknown(
                sighting, rows, vegetation, crop, (around[0], np.sqrt(around[1]))
            )
            chosen = ~self._suspects(patches, weeds, levels, sighting, rows)
            mask.put(patches.pixels[patches.spread(~chosen)], PROTECTED)
        long_enough = weeds.lengths_m >= settings.weeds.min_size_mm / 1000
        mats = chosen & (weeds.lengths_m > 1.5 * _PIECE_M)
        parts = [(weeds, chosen & long_enough & ~mats)]
        if mats.any():
            pieces = _measure(self._in_pieces(patches, mats, sighting), thickness, sighting)
            parts.append((pieces, pieces.lengths_m > _PIECE_M / 4))
        self._known = targets = self._targets.update(
            self._weeds(parts, rows), mask, camera, sighting.motion, settings.weeds.keep_m
        )
        if sighting.fault or unknown:
            mask |= weed & PROTECTED
            state, reason = (
                ("stale", sighting.fault) if sighting.fault else ("unknown_crop", UNKNOWN_CROP)
            )
            return Weeding(mask, targets.none(), state, reason, 0)
        return Weeding(mask, targets, "ok", "", int(np.count_nonzero(chosen & ~long_enough)))
