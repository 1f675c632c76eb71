"""A real RTSP server on loopback, whose H.264 frames show the time at which they were made."""

import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from scenes import source

from weed_perception import InputError

pytestmark = pytest.mark.skipif(
    not (shutil.which("mediamtx") and shutil.which("ffmpeg")), reason="needs mediamtx and ffmpeg"
)
BITS = 1 << np.arange(20)
ENCODE = (
    "ffmpeg -v quiet -f rawvideo -pix_fmt gray -s 640x64 -r 20 -probesize 32 -i - -c:v libx264 "
    "-preset ultrafast -tune zerolatency -g 20 -pix_fmt yuv420p -f rtsp -rtsp_transport tcp"
)


def film(pipe, started_s):
    with suppress(OSError, ValueError):
        while True:
            time.sleep(0.05 - (time.time() - started_s) % 0.05)
            bars = np.where(round((time.time() - started_s) * 1000) & BITS, 255, 0)
            pipe.write(np.tile(bars.repeat(32), 64).astype(np.uint8).tobytes())


@pytest.fixture
def stream(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    off = "".join(f"{name}: no\n" for name in ("rtmp", "hls", "webrtc", "srt"))
    settings = tmp_path / "server.yml"
    settings.write_text(f"rtspAddress: {address}\nrtspTransports: [tcp]\n{off}paths:\n  camera:\n")
    uri, started_s = f"rtsp://{address}/camera", time.time()
    with ExitStack() as cleanup:

        def start(command, **options):
            process = cleanup.enter_context(subprocess.Popen(command, bufsize=0, **options))
            cleanup.callback(process.kill)
            return process

        server = start(["mediamtx", settings], stdout=subprocess.PIPE)
        assert any(b"listener opened" in line for line in server.stdout)
        encoder = start([*ENCODE.split(), uri], stdin=subprocess.PIPE)
        threading.Thread(target=film, args=(encoder.stdin, started_s), daemon=True).start()
        assert any(b"path" in line for line in server.stdout)
        yield uri, server, started_s


def test_frames_that_waited_in_a_buffer_are_not_stamped_as_new(stream):
    uri, server, started_s = stream
    errors_s = []
    with pytest.raises(InputError, match="gives no frames"):
        for frame in source(uri).frames():
            made_s = started_s + (frame.image[32, 16::32, 1] > 128) @ BITS / 1000
            errors_s.append(frame.stamp_s - made_s)
            if len(errors_s) == 60:
                time.sleep(1.5)
            elif len(errors_s) == 110:
                server.send_signal(signal.SIGSTOP)
                threading.Timer(1.2, server.send_signal, [signal.SIGCONT]).start()
            elif len(errors_s) == 160:
                server.kill()
    print(f"Stamps were at most {max(errors_s):.3f} s late.")
    assert len(errors_s) >= 160 and np.percentile(errors_s, 95) < 0.4
    assert np.median(errors_s[-20:]) == pytest.approx(0, abs=0.3)
