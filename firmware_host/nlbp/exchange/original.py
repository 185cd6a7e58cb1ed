"""An ONNX file as it stands, run by ONNX's own evaluator."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from nlbp.common.extras import require
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.formats import Reals

from .foreign import refuse_foreign_model

#: The most that protobuf can hold.
MAX_FILE_BYTES = 2 << 30
PRODUCER = "nlbp"

#: These ask only for a tensor's shape, which no row changes.
_OF_SHAPE = {"Shape", "Size"}
#: Exporters put these after ArgMax or the scores, to give labels.
_LOOKUPS = {"ArrayFeatureExtractor", "Gather"}
_LABELLING = {"ZipMap", "Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", *_LOOKUPS}


class Original:
    """The part of a file that leads from its inputs to its scores."""

    def __init__(self, path: Path) -> None:
        refuse_foreign_model(path)
        self.path, self.onnx = path, require("onnx", "onnx")
        self._model = model = self._load()
        self._constants = {each.name: each for each in model.graph.initializer}
        self._makers = {name: node for node in model.graph.node for name in node.output}
        for name, node in list(self._makers.items()):
            if node.op_type == "Constant" and [each.name for each in node.attribute] == ["value"]:
                self._constants[name] = node.attribute[0].t
                self._constants[name].name = name
                del self._makers[name]
        #: What each output stands for, if the file says.
        self.classes: list[str] | None = None
        #: Whether the file goes on from the scores to a label.
        self.labels = False
        self.metadata = {each.key: each.value for each in model.metadata_props}
        self.producer = model.producer_name
        #: Whether nlbp exported it, with a description of the network.
        self.own = PRODUCER in self.metadata and "outputs" in self._makers
        self.output = "outputs" if self.own else self._find_scores()
        self.nodes = self._leading_to(self.output)
        read = {name for node in self.nodes for name in node.input}
        self._inputs = [
            each for each in model.graph.input if each.name in read - self._constants.keys()
        ]
        #: The tensors whose values depend on the row.
        self.flowing = {each.name for each in self._inputs}
        for node in self.nodes:
            if node.op_type not in _OF_SHAPE and self.flowing.intersection(node.input):
                self.flowing.update(filter(None, node.output))
        #: Each input's name, and its shape for one row.
        self.shapes: dict[str, tuple[int, ...]] = {}

    @property
    def digest(self) -> str:
        """Of the model with all its weights, which may lie in files beside it."""
        return hashlib.sha256(self._model.SerializeToString(deterministic=True)).hexdigest()

    def options(self, node: Any) -> dict[str, Any]:
        return {each.name: self.onnx.helper.get_attribute_value(each) for each in node.attribute}

    def tensors(self) -> dict[str, Any]:
        """Every tensor's value for a row of zeros, which folds the constants."""
        from onnx.reference import ReferenceEvaluator

        helper = self.onnx.helper
        for node in (node for node in self.nodes if node.op_type == "BatchNormalization"):
            # Before opset 14 the evaluator mixes the row into the means, unless this is 1.
            kept = [each for each in node.attribute if each.name != "momentum"]
            del node.attribute[:]
            node.attribute.extend([*kept, helper.make_attribute("momentum", 1.0)])
        outputs = [helper.make_empty_tensor_value_info(self.output)]
        with self._evaluating():
            self.shapes = {each.name: self._shape(each) for each in self._inputs}
            graph = helper.make_graph(self.nodes, "scores", self._inputs, outputs)
            graph.initializer.extend(self._constants.values())
            self._evaluator = ReferenceEvaluator(
                helper.make_model(graph, opset_imports=self._model.opset_import)
            )
            feeds = self._feeds(np.zeros(self.width))
            return dict(self._evaluator.run(None, feeds, intermediate=True))

    @property
    def width(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    @property
    def number(self) -> Any:
        """The type in which the file takes its inputs."""
        return self._type(self._inputs[0])

    def scores(self, rows: Reals) -> Reals:
        """One at a time, because a file may take no more."""
        with self._evaluating():
            found = [self._evaluator.run(None, self._feeds(row))[0] for row in rows]  # type: ignore[index]
        return np.array(found, dtype=np.float64).reshape(len(rows), -1)

    def run_alone(self, node: Any, inputs: dict[str, Any]) -> Sequence[Any]:
        from onnx.reference import ReferenceEvaluator

        opsets = {each.domain: each.version for each in self._model.opset_import}
        with self._evaluating():
            return list(ReferenceEvaluator(node, opsets=opsets).run(None, inputs))

    def _load(self) -> Any:
        from google.protobuf.message import DecodeError
        from onnx.inliner import inline_local_functions

        if self.path.stat().st_size > MAX_FILE_BYTES:
            raise NlbpError(f"{self.path} is over ONNX's limit of {MAX_FILE_BYTES >> 30} GiB")
        try:
            model = self.onnx.load(self.path, format="protobuf")
            return inline_local_functions(model) if model.functions else model
        except (DecodeError, self.onnx.checker.ValidationError, ValueError, RuntimeError) as error:
            raise NlbpError(f"{self.path} is not an ONNX file that can be read: {error}") from None

    def _find_scores(self) -> str:
        """An output of scores, or else what a label is chosen from."""
        direct, chosen_from = [], []
        for output in self._model.graph.output:
            name = output.name
            tail: list[Any] = []
            while (node := self._makers.get(name)) and node.op_type in _LABELLING and node.input:
                if len(tail) > len(self._makers):
                    raise NlbpError(f"{self.path}: its graph runs in a circle")
                tail.append(node)
                looks_up = node.op_type in _LOOKUPS and node.input[0] in self._constants
                name = node.input[-1 if looks_up else 0]
            if node and node.op_type == "ArgMax":
                self.labels = True
                chosen_from.append(node.input[0])
                for step in (step for step in tail if step.op_type in _LOOKUPS):
                    if table := self._constants.get(step.input[0]):
                        self._name_classes(self.onnx.numpy_helper.to_array(table).ravel())
            elif zipped := [step for step in tail if step.op_type == "ZipMap"]:
                options = self.options(zipped[0])
                self._name_classes(
                    options.get("classlabels_strings") or options.get("classlabels_int64s", [])
                )
                direct.append(zipped[0].input[0])
            else:
                direct.append(output.name)
        if not (found := [name for name in chosen_from + direct if name in self._makers]):
            raise NlbpError(f"{self.path} holds no layer of weights")
        if len(found) > 1 and not chosen_from:
            # Scores and their Softmax are one answer. Two heads are two.
            found.sort(key=lambda name: -len(self._leading_to(name)))
            made = {name for node in self._leading_to(found[0]) for name in node.output}
            if not made.issuperset(found):
                raise NlbpError(f"{self.path} has {len(found)} outputs, and the core has one row")
        return str(found[0])

    def _name_classes(self, names: Sequence[Any]) -> None:
        self.classes = [
            n.decode(errors="replace") if isinstance(n, bytes) else str(n) for n in names
        ]

    def _leading_to(self, output: str) -> list[Any]:
        needed, nodes = {output}, []
        for node in reversed(self._model.graph.node):
            if needed.intersection(node.output) - self._constants.keys():
                needed.update(filter(None, node.input))
                nodes.append(node)
        return nodes[::-1]

    def _type(self, tensor: Any) -> Any:
        return self.onnx.helper.tensor_dtype_to_np_dtype(tensor.type.tensor_type.elem_type)

    def _shape(self, tensor: Any) -> tuple[int, ...]:
        """An open first axis counts the rows. An open last one is what the first layer takes."""
        sizes = [axis.dim_value for axis in tensor.type.tensor_type.shape.dim] or [0, 0]
        if sizes[-1] <= 0 and len(self._inputs) == 1:
            for node in (node for node in self.nodes if node.op_type in ("Gemm", "MatMul")):
                if (weights := self._constants.get(node.input[1])) and weights.dims:
                    sizes[-1] = weights.dims[-1 if self.options(node).get("transB") else 0]
                break
        elif len(sizes) > 1 and sizes[0] > 1 and self._takes_one(sizes[1:]):
            self._unbatch(sizes[0])
            sizes[0] = 1
        return tuple(max(size, 1) for size in sizes)

    def _unbatch(self, batch: int) -> None:
        """An exporter writes the size of its example's batch into the shapes."""
        arrays = self.onnx.numpy_helper
        for node in (node for node in self.nodes if node.op_type == "Reshape"):
            if given := self._constants.get(node.input[-1]):
                shape = arrays.to_array(given).copy()
                if shape.size and shape[0] == batch:
                    shape[0] = 1
                    self._constants[given.name] = arrays.from_array(shape, given.name)

    def _takes_one(self, row: list[int]) -> bool:
        """Whether the first layer fits a row without the first axis."""
        first = next((n for n in self.nodes if n.op_type in ("Conv", "Gemm", "MatMul")), None)
        if first and first.op_type == "Conv":
            return True
        weights = first and self._constants.get(first.input[1])
        return math.prod(row) > 1 and (math.prod(row) in weights.dims if weights else row[-1] > 1)

    def _feeds(self, row: Reals) -> dict[str, Any]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        return {
            each.name: part.astype(self._type(each)).reshape(self.shapes[each.name])
            for each, part in zip(self._inputs, np.split(row, ends[:-1]), strict=True)
        }

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except Exception as error:  # the evaluator raises whatever numpy does
            reason = str(error.__cause__ or error).partition("\n")[0][:200]
            raise NlbpError(f"{self.path}: ONNX's evaluator cannot run it: {reason}") from None
