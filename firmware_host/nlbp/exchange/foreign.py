"""Models in other formats than ONNX: what each is, and how to get ONNX from it."""

import re
from pathlib import Path

from nlbp.common.run_names import CHECKPOINT, CONFIG, WEIGHTS
from nlbp_hdl.errors import NlbpError

_HEAD_BYTES = 4096
_TF2ONNX = "python -m tf2onnx.convert {} --output model.onnx"
_TORCH = 'load it in PyTorch, and call torch.onnx.export(model.eval(), (example,), "model.onnx")'
_KERAS = 'load it in Keras, and call model.export("model.onnx", format="onnx")'
_SCIKIT = "load it in Python, and call skl2onnx.to_onnx(model, rows[:1]) if it is scikit-learn's"

#: What a file is, how it begins, its suffixes, and the way to ONNX. No file is ever unpickled.
_FORMATS: tuple[tuple[str, bytes | None, str, str], ...] = (
    (
        "a TensorFlow Lite (TFLite) model",
        rb"....TFL3",
        ".tflite .lite",
        _TF2ONNX.format("--tflite FILE"),
    ),
    (
        "an ExecuTorch program",
        rb"....ET\d\d",
        ".pte",
        f"take the model that it was made from, {_TORCH}",
    ),
    ("in ONNX Runtime's own format", rb"....ORTM", ".ort", "take the file that it was made from"),
    (
        "a PyTorch model",
        rb"PK\x03\x04.*?(/data\.pkl|/archive_format)|\x80\x02\x8a\x0a\x6c\xfc\x9c\x46",
        ".pt .pth .pt2 .ckpt",
        _TORCH,
    ),
    ("a Keras model", rb"PK\x03\x04.{26}metadata\.json.*keras_version", ".keras", _KERAS),
    ("an HDF5 file, such as Keras saves", rb"\x89HDF", ".h5 .hdf5", _KERAS),
    ("a Python pickle", rb"\x80[\x02-\x05]", ".pkl .pickle .joblib .sav", _SCIKIT),
    ("a skops file", None, ".skops", _SCIKIT),
    ("a safetensors file, which holds only weights", rb'..\0{6}\{"', ".safetensors", _TORCH),
    (
        "a TensorFlow graph",
        None,
        ".pb",
        _TF2ONNX.format("--saved-model FOLDER") + ", or --graphdef FILE",
    ),
    ("a Core ML model", None, ".mlmodel", "call onnxmltools.convert_coreml"),
    ("a MATLAB file", rb"MATLAB \d", ".mat", 'call exportONNXNetwork(net, "model.onnx") in MATLAB'),
)


def refuse_foreign_model(path: Path) -> None:
    """Say what `path` is, if it is a file that --from cannot take. Content outranks name."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    suffix = path.suffix.lower()
    if path.name in (CONFIG, WEIGHTS, CHECKPOINT) and (path.parent / WEIGHTS).exists():
        raise NlbpError(f"{path} is one file of a run: give its folder, {path.parent}")
    known = [each for each in _FORMATS if each[1] and re.match(each[1], head, re.DOTALL)]
    known += [each for each in _FORMATS if suffix in each[2].split()]
    for what, _, _, way in known:
        raise NlbpError(
            f"{path} is {what}, and --from takes a run folder or an ONNX file. To get ONNX: {way}"
        )
    if suffix != ".onnx":
        raise NlbpError(
            f"{path} is a file, and --from takes a run folder, or an ONNX file whose name ends in "
            ".onnx. Most frameworks can export that"
        )
