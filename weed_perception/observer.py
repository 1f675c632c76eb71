"""The first stage, and the only one that reads the full image: plants, maps and motion."""

import cv2
import numpy as np

from belt_guidance.pose import Pose
from weed_perception.arrays import Image, above
from weed_perception.calibration import configured_lens
from weed_perception.camera import Camera
from weed_perception.classes import CROP
from weed_perception.detections import WEAK_SCORE, odds_level
from weed_perception.detector import Detector
from weed_perception.errors import InputError
from weed_perception.frame import Frame
from weed_perception.grounding import ground_crops
from weed_perception.ignore import ignored_pixels
from weed_perception.images import check_size
from weed_perception.odometry import Odometer, VisualOdometry
from weed_perception.settings import Settings
from weed_perception.sighting import Scene, Sighting

_FROZEN_M = 0.04
_RECALIBRATED_M = 0.005


def _check_image(image: Image) -> None:
    if not isinstance(image, np.ndarray) or image.dtype != np.uint8:
        raise InputError("The image must be a NumPy array of uint8, as cv2.imread returns.")
    if image.ndim != 3 or image.shape[2] != 3:
        raise InputError(
            f"The image has shape {image.shape}. Colour is needed, as three BGR channels."
        )
    check_size(image.shape[1], image.shape[0], "The image")


def _blindness(reduced: Image) -> str:
    """Say why an image shows nothing, if it does not."""
    sample = np.ascontiguousarray(reduced[::8, ::8])
    mean, spread = (float(figures.max()) for figures in cv2.meanStdDev(sample))
    if mean < 25:
        return "The image is black. Uncover the lens, or add light or exposure."
    if np.count_nonzero(sample[..., 1] > 250) > 0.9 * sample[..., 1].size:
        return "The image is white. Shorten the exposure."
    if spread < 1.0:
        return "The image is blank. Uncover or clean the lens."
    if (sample[..., 0] == sample[..., 1]).all() and (sample[..., 1] == sample[..., 2]).all():
        return "The image is grey. Colour is needed to tell plants from soil."
    return ""


class Observer:
    """Turns frames into sightings."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.detector = Detector(settings.detector)
        self._lens = configured_lens(settings.camera)
        self._camera: Camera
        self._stamp_s = -np.inf
        self.reset()

    def reset(self) -> None:
        """Forget all earlier frames."""
        self.odometer = Odometer()
        self._view: tuple[object, ...] = ()
        self._still: tuple[bytes, Pose] | None = None

    def _set_view(self, frame: Frame, size: tuple[int, int]) -> None:
        """Rebuild what depends on the camera, whenever anything about it changes."""
        settings = self.settings.camera
        view = (frame.image.shape, frame.lens, frame.mount, settings)
        if view != self._view:
            lens = self._lens or frame.lens
            full = Camera.from_settings(settings, frame.image.shape[1::-1], lens, frame.mount)
            # A mount from TF may really move. Any other change means earlier metres were wrong.
            if self._view and frame.mount == self._view[2]:
                moved_m = np.abs(full.footprint_m - self._camera.footprint_m).max()
                if moved_m > _RECALIBRATED_M:
                    self.odometer.break_off()
            self._camera = full.scaled_to(size)
            self._ignored = ignored_pixels(settings.ignore_polygon, size)
            self.odometer.visual = VisualOdometry(
                self._camera, self._ignored, settings.plant_height_m
            )
            self._view = view

    def _frozen(self, reduced: Image, odom: Pose | None) -> str:
        if odom is None:
            return ""
        pixels = reduced[::4, ::4].tobytes()
        if self._still is None or self._still[0] != pixels:
            self._still = (pixels, odom)
        if self._still[1].step_to(odom).distance_m < _FROZEN_M:
            return ""
        return "The camera is frozen: it repeats one image while odom moves. Reconnect it."

    def observe(self, frame: Frame) -> tuple[Sighting, Scene]:
        """Find the plants in a frame, and how far the trolley has come."""
        _check_image(frame.image)
        if not np.isfinite(frame.stamp_s):
            raise InputError(f"The stamp {frame.stamp_s} is not a time in seconds.")
        if frame.stamp_s < self._stamp_s:
            self.reset()
        self._stamp_s = frame.stamp_s
        reduced = self.detector.reduce(frame.image)
        size, full_size = reduced.shape[1::-1], frame.image.shape[1::-1]
        self._set_view(frame, size)
        fault = _blindness(reduced) or self._frozen(reduced, frame.odom)
        found, maps = self.detector.detect(
            reduced, min(WEAK_SCORE, self.settings.detector.min_score)
        )
        if frame.detections is None:
            found = found.rescaled(np.ones(2), size)
        else:
            found = frame.detections.rescaled(np.divide(size, full_size), size)
        if fault:
            found = found[np.empty(0, int)]
        if self._ignored is not None:
            x, y = found.centres_px.astype(int).T
            found = found[self._ignored[y, x] == 0]
        vegetation = above(maps.vegetation, odds_level(0)) if maps else None
        motion = self.odometer.update(frame.stamp_s, reduced, vegetation, frame.odom)
        crops = ground_crops(
            found[(found.kinds == CROP) & (found.scores >= WEAK_SCORE)],
            maps,
            self._camera,
            self.settings.camera.plant_height_m,
            from_stems=self.settings.belt.method == "map",
        )
        stamp_ns = frame.exact_stamp_ns or round(frame.stamp_s * 1e9)
        return Sighting(stamp_ns, self._camera, full_size, found, crops, motion, fault), Scene(
            reduced, maps
        )
