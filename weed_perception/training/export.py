"""Writing a trained network as one ONNX file, and reading its float weights back."""

import base64
import io
import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from onnxruntime import quantization
from torch import Tensor, nn

from weed_perception.arrays import Floats, Image
from weed_perception.errors import InputError
from weed_perception.inference import read_info
from weed_perception.model_format import INFO_KEY, WEIGHTS_KEY, ModelInfo

_FLOAT_INPUT = "pixels"
# Logits beyond these ranges change no decision, and narrow ranges keep int8's steps fine.
_HEAD_RANGES = {"scores": (-7, 5), "shapes": (-5, 5), "vegetation": (-8, 8), "crop": (-8, 8)}


def as_input(image: Image) -> Floats:
    """Return an image as the torch networks take it."""
    return np.asarray(image.transpose(2, 0, 1)[None] / 255, np.float32)


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Sequence[Image]) -> None:
        self._feeds = ({_FLOAT_INPUT: as_input(image)} for image in images)

    def get_next(self) -> dict[str, Image] | None:
        return next(self._feeds, None)


def _quantise(path: Path, images: Sequence[Image]) -> None:
    def span(low: float, high: float) -> list[dict[str, np.float32]]:
        return [{"rmin": np.float32(low), "rmax": np.float32(high)}]

    ranges = {_FLOAT_INPUT: span(0, 1)}
    for node in onnx.load(path).graph.node:
        head = node.name.split("/")[-2] if node.op_type == "Conv" else ""
        if head in _HEAD_RANGES:
            ranges[node.output[0]] = span(*_HEAD_RANGES[head])
    logging.disable(logging.WARNING)  # Its advice to pre-process does not apply to this graph.
    try:
        quantization.quantize_static(
            path,
            path,
            _Calibration(images),
            per_channel=True,
            reduce_range=True,  # Full 8-bit weights overflow on processors without VNNI.
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": ranges, "CalibMovingAverage": True},
        )
    finally:
        logging.disable(logging.NOTSET)


def _take_bytes(model: onnx.ModelProto) -> None:
    """Take images as OpenCV stores them, which is also what int8 convolutions want."""
    graph = model.graph
    shape = (1, "height", "width", 3)
    graph.input[0].CopyFrom(helper.make_tensor_value_info("image", onnx.TensorProto.UINT8, shape))
    readers = [node for node in graph.node if _FLOAT_INPUT in node.input]
    quantiser = next((node for node in readers if node.op_type == "QuantizeLinear"), None)
    if quantiser:  # The bytes are already the quantised input.
        graph.node.remove(quantiser)
        for node in graph.node:
            if node.op_type == "Shape" or quantiser.output[0] in node.input:
                node.input[0] = "bytes"  # `PlantNet` asks for no shape but the image's.
    else:
        graph.initializer.append(numpy_helper.from_array(np.array(1 / 255, np.float32), "step"))
        graph.node.insert(
            0, helper.make_node("DequantizeLinear", ["bytes", "step"], [_FLOAT_INPUT])
        )
    graph.node.insert(0, helper.make_node("Transpose", ["image"], ["bytes"], perm=(0, 3, 1, 2)))


def _pack_weights(network: nn.Module) -> str:
    packed = io.BytesIO()
    halved = {
        name: values.half() if values.dim() > 1 else values
        for name, values in network.state_dict().items()
    }
    torch.save(halved, packed)
    return base64.b64encode(packed.getvalue()).decode()


def export_onnx(
    network: nn.Module,
    info: ModelInfo,
    output_names: Sequence[str],
    calibration: Sequence[Image],
    path: Path,
) -> None:
    """Write the model: in int8 if there are typical inputs to set its ranges from, else float32."""
    sides = {2: "height", 3: "width"}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracing exporter is deprecated, and needs no extras.
        draft = Path(folder) / "draft.onnx"
        torch.onnx.export(
            network.cpu().eval(),
            (torch.zeros(1, 3, 256, 384),),
            draft,
            dynamo=False,
            opset_version=17,
            input_names=[_FLOAT_INPUT],
            output_names=list(output_names),
            dynamic_axes={_FLOAT_INPUT: sides}
            | {name: {1: f"{name}_1", 2: f"{name}_2"} for name in output_names},
        )
        if calibration:
            _quantise(draft, calibration)
        model = onnx.load(draft)
    _take_bytes(model)
    helper.set_model_props(
        model, {INFO_KEY: info.model_dump_json(), WEIGHTS_KEY: _pack_weights(network)}
    )
    onnx.save(model, path.with_suffix(".part"), format="protobuf")
    path.with_suffix(".part").replace(path)


def read_weights(path: Path) -> tuple[ModelInfo, dict[str, Tensor]]:
    """Return the description and the float weights inside a model that `train` wrote."""
    try:
        stored = onnx.load(path, format="protobuf").metadata_props
    except DecodeError:
        stored = onnx.ModelProto().metadata_props
    metadata = {entry.key: entry.value for entry in stored}
    info = read_info(metadata, path)
    if info is None or WEIGHTS_KEY not in metadata:
        raise InputError(f"{path} was not written by `train`. Give --from one that was, or none.")
    packed = io.BytesIO(base64.b64decode(metadata[WEIGHTS_KEY]))
    return info, torch.load(packed, weights_only=True)
