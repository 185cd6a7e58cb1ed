"""The same online training on one CPU core, by other means."""

import ctypes
import ctypes.util
import importlib.util
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nlbp_hdl.formats import Reals
from nlbp_sim.backend import Epoch, State, starting_weights
from nlbp_sim.generators import shuffle
from nlbp_sim.network import Network
from nlbp_sim.patterns import Data, Text
from nlbp_sim.rule import Rule

from .late_peer import LateC, instruction_sets
from .native import compile_c, padded
from .torch_peer import torch_trainer

_VECTOR = 16
_SAMPLE = 2000
_TRIES = 5
_BATCH = 64


def best_rate(patterns: int, job: Callable[[], Any], tries: int = _TRIES) -> float:
    """Patterns per second in the quickest of several tries, after one to warm up."""
    times = []
    for _ in range(1 + tries):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return patterns / min(times[1:])


class Contender(NamedTuple):
    restart: Callable[[], Any]
    train: Callable[[Epoch], None]


def whole_run_rates(
    trainers: Mapping[str, Contender],
    schedule: Sequence[Epoch],
    patterns: int,
) -> dict[str, float]:
    """Patterns per second over a whole run.

    The trainers take turns, so that they meet the same load. Each epoch counts at its quickest.
    """
    times = {name: np.empty((_TRIES, len(schedule))) for name in trainers}
    for attempt in range(_TRIES):
        for name, (restart, train) in trainers.items():
            restart()
            for number, epoch in enumerate(schedule):
                started = time.perf_counter()
                train(epoch)
                times[name][attempt, number] = time.perf_counter() - started
    return {name: patterns / float(each.min(axis=0).mean()) for name, each in times.items()}


class TunedC:
    """sparse.c, compiled for this network and processor. Hidden units come in sixteens."""

    rule = Rule()

    def __init__(self, network: Network, text: Text) -> None:
        _, hidden, outputs = network.sizes
        sizes = {"HIDDEN": hidden, "OUTPUTS": outputs, "WINDOW": text.window}
        self._epoch = compile_c("sparse.c", sizes).epoch
        self._epoch.argtypes = [ctypes.c_void_p] * 6 + [ctypes.c_int64] + [ctypes.c_float] * 2
        self._network, self._outputs, self._patterns = network, outputs, text.patterns
        self.restart()

    def restart(self) -> None:
        network, patterns = self._network, self._patterns
        first, second = starting_weights(network.topology, 0, network.per_layer(0.5)).weights
        assert patterns.indices is not None and patterns.targets is not None
        self._arrays = [
            *map(_padded, (first.T, np.roll(second.T, -1, axis=0), second[:, 1:])),
            np.ascontiguousarray(patterns.indices + 1, dtype=np.int32),
            _padded(patterns.targets),
        ]

    def train(self, epoch: Epoch) -> None:
        order = shuffle(epoch.order_key, len(self._arrays[-1]))
        self._epoch(*(a.ctypes.data for a in (*self._arrays, order)), len(order), *epoch.etas)

    def state(self) -> State:
        first, second = self._arrays[:2]
        return State(
            [first.T.astype(float), np.roll(second[:, : self._outputs], 1, axis=0).T.astype(float)]
        )


def _padded(rows: Any) -> Any:
    return padded(rows, _VECTOR, np.float32)


def c_peers(network: Network, text: Text, epochs: int = 50) -> dict[str, TunedC | LateC]:
    """Every C loop that this processor runs. Each `state` is for tanh units, under its `rule`."""
    sets = instruction_sets() if LateC.takes(network) else []
    late = {f"late C, {name}": LateC(network, text, name, epochs) for name in sets}
    return {"tuned C": TunedC(network, text), **late}


def library_rates(network: Network, data: Data, nettalk: bool) -> dict[str, float]:
    """Patterns per second of each library that is installed.

    All take a network like `nettalk`'s. PyTorch also takes convolutions, online and in batches.
    """
    torch = importlib.util.find_spec("torch")
    libraries: dict[str, tuple[object, Callable[..., Callable[[], None]]]] = {}
    if nettalk:
        libraries = {
            "PyTorch": (torch, torch_trainer),
            "scikit-learn": (importlib.util.find_spec("sklearn"), _sklearn),
            "FANN": (ctypes.util.find_library("floatfann"), _fann),
        }
    elif any(layer.shares_weights for layer in network.layers):
        libraries = {
            "PyTorch": (torch, torch_trainer),
            f"PyTorch, batch {_BATCH}": (torch, partial(torch_trainer, batch=_BATCH)),
        }
    else:
        return {}
    sample = data.patterns.sample(_SAMPLE)
    inputs, targets = sample.dense().astype(np.float32), sample.targets
    return {
        name: best_rate(len(sample), prepare(network, inputs, targets), tries=2)
        for name, (installed, prepare) in libraries.items()
        if installed
    }


def _sklearn(network: Network, inputs: Any, targets: Reals) -> Callable[[], None]:
    from sklearn.neural_network import MLPClassifier
    from threadpoolctl import threadpool_limits

    model = MLPClassifier(
        network.sizes[1],
        "tanh",
        solver="sgd",
        batch_size=1,
        momentum=0,
        alpha=0,
        max_iter=1,
        learning_rate_init=0.02,
    )

    def job() -> None:
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            model.fit(inputs, targets > 0)

    return job


def _fann(network: Network, inputs: Any, targets: Any) -> Callable[[], None]:
    fann, pointer, symmetric_sigmoid = (
        ctypes.CDLL(ctypes.util.find_library("floatfann")),
        ctypes.c_void_p,
        5,
    )
    fann.fann_create_standard_array.restype = pointer
    model = pointer(fann.fann_create_standard_array(3, (ctypes.c_uint * 3)(*network.sizes)))
    fann.fann_set_activation_function_hidden(model, symmetric_sigmoid)
    fann.fann_set_activation_function_output(model, symmetric_sigmoid)
    fann.fann_set_learning_rate(model, ctypes.c_float(0.02))
    rows = [(np.array(x), np.array(y)) for x, y in zip(inputs, targets, strict=True)]
    pairs = [(x.ctypes.data_as(pointer), y.ctypes.data_as(pointer)) for x, y in rows]

    def job() -> None:
        for pattern, wanted in pairs:
            fann.fann_train(model, pattern, wanted)

    return job
