"""What the first stage hands to the other two."""

from dataclasses import dataclass

import numpy as np

from belt_guidance.guide import Guide
from belt_guidance.types import Motion, Plants, Rows
from weed_perception.arrays import Image
from weed_perception.camera import Camera
from weed_perception.detections import Detections, Maps


@dataclass(frozen=True)
class Sighting:
    """What one frame shows. Pixels and `camera` are those of the reduced image."""

    stamp_ns: int
    camera: Camera
    full_size: tuple[int, int]
    detections: Detections
    crops: Plants  # The crops of at least WEAK_SCORE in order, then points along closed rows.
    motion: Motion
    fault: str  # Why the frame must not be acted on, if so.

    @property
    def zoom(self) -> np.ndarray:
        """Full-size pixels per reduced pixel, in x and y."""
        return np.divide(self.full_size, self.camera.size)

    def listed(self, min_score: float) -> Detections:
        """Return the detections that score that much, in the full image's pixels."""
        found = self.detections[self.detections.scores >= min_score]
        boxes = np.minimum(found.boxes_px * np.tile(self.zoom, 2), self.full_size * 2)
        return Detections(boxes, found.kinds, found.scores, found.stems_px * self.zoom)

    def guide(self, guide: Guide) -> Rows:
        """Give this to a guide, and return its rows."""
        return guide.update(self.crops, self.motion, self.camera.footprint_m, self.fault)


@dataclass(frozen=True)
class Scene:
    """The pixels behind a sighting."""

    image: Image
    maps: Maps | None
