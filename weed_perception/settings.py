"""Every setting, with its unit, range and description.

Settings files, `--set`, ROS parameters and the reference page all come from these classes.
"""

from dataclasses import dataclass, field
from typing import Literal

from belt_guidance.settings import BeltSettings, GuidanceSettings, setting


@dataclass(frozen=True)
class CameraSettings:
    """Where the camera is, and what it sees."""

    height_m: float = setting(0.65, "Height of the lens above the ground.", 0.1, 20.0)
    x_m: float = setting(0.0, "Position of the lens ahead of the base frame.", -10.0, 10.0)
    y_m: float = setting(0.0, "Position of the lens to the left of the base frame.", -10.0, 10.0)
    roll_deg: float = setting(0.0, "Tilt from straight down; positive looks left.", -45.0, 45.0)
    pitch_deg: float = setting(0.0, "Tilt from straight down; positive looks ahead.", -60.0, 60.0)
    yaw_deg: float = setting(
        0.0, "Direction of the image's top; positive is left of straight ahead.", -180.0, 180.0
    )
    fov_deg: float = setting(
        80.47, "Field of view across the image's width, where no calibration is given.", 10.0, 150.0
    )
    calibration: str = setting("", "A standard ROS camera calibration YAML file.")
    plant_height_m: float = setting(0.0, "Height of the crop's leaves above the ground.", 0.0, 1.0)
    ignore_polygon: str = setting(
        "",
        "Wheels and tools in view, as x,y corners in fractions of the image, such as "
        "`0,0.7 0.2,0.7 0.2,1 0,1`. Separate polygons with `;`.",
    )


@dataclass(frozen=True)
class DetectorSettings:
    """The network that finds plants."""

    model: str = setting("", "An ONNX model file; empty uses the shipped one.")
    classes: str = setting(
        "", "A YOLO export's classes in order, if it lacks them: `cabbage,weed`."
    )
    device: Literal["auto", "cpu", "cuda", "tensorrt"] = setting(
        "auto", "`auto` uses CUDA where ONNX Runtime has it and it works, else the CPU."
    )
    threads: int = setting(1, "CPU threads for the network.", 1, 64)
    min_score: float = setting(
        0.3, "Weaker detections are not listed. Guidance and protection ignore this.", 0.01, 1.0
    )


@dataclass(frozen=True)
class SegmentSettings:
    """How the crop and weed mask is made."""

    method: Literal["network", "exg"] = setting(
        "network", "`network` uses the model's map; `exg` is the published excess-green method."
    )
    protect: bool = setting(True, "Give vegetation that may be crop the value 3, never 2.")
    margin_mm: float = setting(5.0, "Vegetation this near a crop is protected.", 0.0, 200.0)
    max_weed_mm: float = setting(
        70.0, "A plant this wide that stands in a crop row is protected.", 10.0, 2000.0
    )


@dataclass(frozen=True)
class WeedSettings:
    """Which weeds become targets, and for how long."""

    min_size_mm: float = setting(10.0, "Shorter weeds are counted but not targeted.", 0.0, 500.0)
    keep_m: float = setting(2.0, "A target lives until the trolley is this far past it.", 0.0, 20.0)
    in_row_mm: float = setting(100.0, "A weed this near a belt is in the row.", 0.0, 1000.0)


@dataclass(frozen=True)
class SourceSettings:
    """Where the camera node gets its frames."""

    uri: str = setting(
        "/dev/video0",
        "A device, stream URL, GStreamer pipeline, video, image folder, bag, `topic:NAME` or "
        "`sim`.",
    )
    loop: bool = setting(False, "Start a recording again when it ends.")
    fps: float = setting(0.0, "Frames a second; 0 uses the source's own rate.", 0.0, 240.0)
    width_px: int = setting(0, "Width to ask of a camera; 0 keeps its own.", 0, 8192)
    height_px: int = setting(0, "Height to ask of a camera; 0 keeps its own.", 0, 8192)
    fourcc: str = setting("", "A camera's pixel format, such as MJPG; empty picks a fast one.")
    exposure_ms: float = setting(0.0, "Exposure time of a V4L2 camera; 0 is automatic.", 0.0, 1e3)
    image_topic: str = setting("", "Which image topic of a bag to read, if it has several.")
    compressed: bool = setting(False, "Send JPEG from camera to detector, as across a network.")


@dataclass(frozen=True)
class LiveSettings:
    """Timing and frames of the ROS nodes."""

    stale_s: float = setting(0.25, "Age at which a frame is too old to act on.", 0.02, 60.0)
    capture_delay_s: float = setting(
        0.0, "Time from exposure to the image's stamp, for matching `odom` and for age.", 0.0, 1.0
    )
    base_frame: str = setting("base_link", "The trolley's frame, on the ground.")
    odom_frame: str = setting("perception_odom", "The fixed frame of weed targets.")
    camera_frame: str = setting("camera_optical", "The frame of our camera node's images.")
    use_tf: bool = setting(False, "Take the camera's mount from TF instead of `camera.*`.")


@dataclass(frozen=True)
class PageSettings:
    """The operator's page."""

    host: str = setting(
        "127.0.0.1", "Address to serve on; 0.0.0.0 lets any phone on the network in."
    )
    port: int = setting(8080, "Port to serve on.", 1, 65535)


@dataclass(frozen=True)
class RecordSettings:
    """Recording the live stack."""

    path: str = setting("", "A folder for a bag of the inputs and outputs; empty records nothing.")
    min_free_mb: float = setting(500.0, "Recording stops when the disk has less free.", 0.0, 1e9)


@dataclass(frozen=True)
class Settings:
    """All settings. `Settings()` holds the defaults."""

    camera: CameraSettings = field(default_factory=CameraSettings)
    detector: DetectorSettings = field(default_factory=DetectorSettings)
    belt: BeltSettings = field(default_factory=BeltSettings)
    guidance: GuidanceSettings = field(default_factory=GuidanceSettings)
    segment: SegmentSettings = field(default_factory=SegmentSettings)
    weeds: WeedSettings = field(default_factory=WeedSettings)
    source: SourceSettings = field(default_factory=SourceSettings)
    live: LiveSettings = field(default_factory=LiveSettings)
    page: PageSettings = field(default_factory=PageSettings)
    record: RecordSettings = field(default_factory=RecordSettings)
