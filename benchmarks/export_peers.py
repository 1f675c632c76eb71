"""Export YOLO26n and YOLO11n with two classes at 640x384, for speed.py.

Ultralytics is AGPL and no dependency of this project: run this in an environment of its own.
The weights are untrained, which does not change the time that the networks take.

python benchmarks/export_peers.py FOLDER
"""

import os
import sys
from pathlib import Path

os.environ["YOLO_OFFLINE"] = "true"

from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
os.chdir(sys.argv[1])
for name in ("yolo26n", "yolo11n"):
    peer = YOLO(f"{name}.yaml")
    network = DetectionModel(f"{name}.yaml", nc=2, verbose=False)
    network.args, network.task = peer.model.args, "detect"
    peer.model = network
    peer.export(format="onnx", imgsz=(384, 640), simplify=False)
