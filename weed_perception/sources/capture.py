"""Live cameras: V4L2 devices, network streams and GStreamer pipelines."""

import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import cv2

from weed_perception.errors import InputError
from weed_perception.frame import BadFrame, Frame
from weed_perception.settings import SourceSettings
from weed_perception.sources.arrival import ArrivalClock
from weed_perception.sources.source import Source

_TIMEOUT_MS = 2000
_V4L2_MANUAL_EXPOSURE, _V4L2_EXPOSURE_UNIT_MS = 1, 0.1


def shown(uri: str) -> str:
    """Return an address without its user name, password or query, for messages."""
    return re.sub(r"(://)[^/\s]*@|\?\S*|(?<=user-pw=)\S+", lambda match: match[1] or "", uri)


def _open_device(settings: SourceSettings) -> cv2.VideoCapture:
    uri = settings.uri
    device = Path(f"/dev/video{uri}" if uri.isdigit() else uri).resolve()
    if not device.exists():
        raise InputError(f"The camera {uri} is not there. Plug it in; see `ls /dev/v4l/by-id`.")
    if not os.access(device, os.R_OK | os.W_OK):
        raise InputError(f"The camera {uri} may not be opened. Add your user to the group `video`.")
    camera = cv2.VideoCapture(str(device), cv2.CAP_V4L2)
    if settings.fourcc:
        camera.set(
            cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*settings.fourcc.upper().ljust(4)[:4])
        )
    wishes = {
        cv2.CAP_PROP_FRAME_WIDTH: settings.width_px,
        cv2.CAP_PROP_FRAME_HEIGHT: settings.height_px,
        cv2.CAP_PROP_FPS: settings.fps,
        cv2.CAP_PROP_AUTO_EXPOSURE: _V4L2_MANUAL_EXPOSURE * bool(settings.exposure_ms),
        cv2.CAP_PROP_EXPOSURE: settings.exposure_ms / _V4L2_EXPOSURE_UNIT_MS,
        cv2.CAP_PROP_BUFFERSIZE: 2,
    }
    for name, value in wishes.items():
        if value:
            camera.set(name, value)
    return camera


def _read(
    connect: Callable[[], cv2.VideoCapture], failure: str, driver_clock: bool
) -> Iterator[Frame | BadFrame]:
    clock = ArrivalClock()
    camera = connect()
    try:
        for number in count():
            clock.begin_read()
            if not camera.grab():
                raise InputError(failure)
            taken_s = clock.taken_s()
            # V4L2 stamps each buffer on the monotonic clock when it is captured.
            driver_s = camera.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if driver_clock and 0 <= time.monotonic() - driver_s < 10:
                taken_s = driver_s
            stamp_s = time.time() - (time.monotonic() - taken_s)
            decoded, image = camera.retrieve()
            name = str(number)
            yield Frame(image, stamp_s, name) if decoded else BadFrame(name, "A frame was damaged.")
    finally:
        camera.release()


def _open_stream(address: str) -> cv2.VideoCapture:
    limits = [
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
        2 * _TIMEOUT_MS,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC,
        _TIMEOUT_MS,
    ]
    # Decoding on several threads holds back one frame for each.
    return cv2.VideoCapture(address, cv2.CAP_FFMPEG, [*limits, cv2.CAP_PROP_N_THREADS, 1])


def _gstreamer_frames(pipeline: str) -> Iterator[Frame | BadFrame]:
    """OpenCV's wheels lack GStreamer, so the system's runs the pipeline into a pipe."""
    if not shutil.which("gst-launch-1.0"):
        raise InputError("A GStreamer source needs gst-launch-1.0. Install gstreamer1.0-tools.")
    source = re.sub(r"!\s*appsink\b[^!]*$", "", pipeline)
    sink = "! queue leaky=2 max-size-buffers=1 ! videoconvert ! y4menc ! fdsink"
    command = ["gst-launch-1.0", "-q", *shlex.split(f"{source} {sink}")]
    failure = (
        f"The GStreamer pipeline '{shown(pipeline)}' gives no frames. Try it in gst-launch-1.0."
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout is not None
            yield from _read(
                partial(_open_stream, f"pipe:{process.stdout.fileno()}"), failure, False
            )
        finally:
            process.kill()


def capture_source(settings: SourceSettings) -> Source:
    """Return a live source. Its frames end with an InputError when it fails; then ask again."""
    uri = settings.uri

    def frames() -> Iterator[Frame | BadFrame]:
        if " ! " in uri:
            return _gstreamer_frames(uri)
        if "://" in uri:
            failure = f"The stream {shown(uri)} gives no frames. Check its address and the network."
            return _read(partial(_open_stream, uri), failure, False)
        failure = (
            f"The camera {uri} gives no frames. It may be unplugged, not a colour video device, "
            f"or in use by another program (`fuser {uri}` names it)."
        )
        return _read(partial(_open_device, settings), failure, True)

    return Source(frames, live=True)
