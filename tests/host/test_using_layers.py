"""What uses a trained network, on one that has two curves, a softmax and a skip path."""

import numpy as np
import pytest

import nlbp as api
from nlbp.estimators import NlbpClassifier
from support.onnx_files import X, answers

Y = X[:, :3].argmax(axis=1)
ADDITIONS = {"activation": "leaky_relu,tanh", "softmax": True, "skip": True}


def trained(out, **options):
    np.savez("data.npz", x=X, y=Y)
    job = {"data": "data.npz", "hidden": (6, 5), "epochs": 10, "backend": "fixed", "out": out}
    return api.train(**job | options)


@pytest.mark.parametrize("backend", ["fixed", "float"])
def test_a_stream_gives_the_scores_of_predict_and_learns_the_skip_path(backend):
    run = trained("r", backend=backend, **ADDITIONS).run
    scores = answers("r")
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=2e-3)
    with api.open_stream("r") as stream:
        np.testing.assert_allclose(stream.predict(X, scores=True), scores, atol=1e-12)
        stream.learn(X, Y)
    assert (stream.run().weights[-1] != run.weights[-1]).any()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_gives_the_softmax_as_it_is(classes):
    options = {"layers": "dense:6,dense:5", "softmax": True, "skip": True}
    model = NlbpClassifier(activation="leaky_relu,tanh", epochs=10, options=options)
    model.fit(X, Y % classes).partial_fit(X, Y % classes)
    assert model.run_.network.sizes[1:-1] == (6, 5)
    assert model.score(X, Y % classes) > 0.85
    np.testing.assert_allclose(model.predict_proba(X), answers(model.run_), atol=2e-3)


def test_profile_and_compare():
    trained("plain")
    trained("r", **ADDITIONS)
    layers = api.profile("r")["layers"]
    assert [sorted(layer["saturated"]) for layer in layers] == [
        sorted(layer["saturated"]) for layer in api.profile("plain")["layers"]
    ]
    plain, ours = (run["settings"] for run in api.compare(["plain", "r"])["runs"])
    assert ours == ADDITIONS | {"activation": ["leaky_relu", "tanh"]}
    assert not any(plain.values())
