"""One picture, with what is known about how it was taken."""

from dataclasses import dataclass

from belt_guidance.pose import Pose
from weed_perception.arrays import Image
from weed_perception.camera import Lens, Mount
from weed_perception.detections import Detections


@dataclass(frozen=True)
class Frame:
    """A BGR image and its time. The optional parts override settings, the model or the soil."""

    image: Image
    stamp_s: float
    name: str = ""
    lens: Lens | None = None
    mount: Mount | None = None
    odom: Pose | None = None
    detections: Detections | None = None
    exact_stamp_ns: int | None = None  # A float cannot hold today's date to the nanosecond.


@dataclass(frozen=True)
class BadFrame:
    """A frame that could not be read. Sources yield it and go on."""

    name: str
    problem: str
