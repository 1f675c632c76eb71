"""The whole method, with no ROS. The nodes call these same three stages."""

import time

from belt_guidance.guide import Guide
from weed_perception.arrays import Image
from weed_perception.frame import Frame
from weed_perception.observer import Observer
from weed_perception.result import Result
from weed_perception.segment.segmenter import Segmenter
from weed_perception.settings import Settings


class Pipeline:
    """Images in; plants, a mask, weed targets and guidance out.

    Give the frames of one drive in order. With `stills`, no state is kept between images.

    Example:
        >>> pipeline = Pipeline()
        >>> result = pipeline.process(cv2.imread("row.jpg"), stamp_s=0.0)
        >>> if result.guidance.valid:
        ...     print(result.guidance.heading_error_rad)
    """

    def __init__(self, settings: Settings | None = None, stills: bool = False) -> None:
        self.settings = settings or Settings()
        self.observer = Observer(self.settings)
        self._stills = stills
        self.reset()

    def reset(self) -> None:
        """Forget all earlier frames."""
        self.observer.reset()
        self._guide = Guide(self.settings.belt, self.settings.guidance)
        self._segmenter = Segmenter(self.settings)

    def process(self, image_bgr: Image, stamp_s: float) -> Result:
        """Run every stage on one image."""
        return self.process_frame(Frame(image_bgr, stamp_s))

    def process_frame(self, frame: Frame) -> Result:
        """Run every stage on a frame that may bring its own calibration, odometry or boxes."""
        if self._stills:
            self.reset()
        started = time.perf_counter()
        sighting, scene = self.observer.observe(frame)
        observed = time.perf_counter()
        rows = sighting.guide(self._guide)
        fitted = time.perf_counter()
        weeding = self._segmenter.segment(sighting, scene, rows)
        timings_s = {
            "detect": observed - started,
            "belts": fitted - observed,
            "segment": time.perf_counter() - fitted,
        }
        return Result(frame.name, sighting, scene.image, rows, weeding, self.settings, timings_s)
