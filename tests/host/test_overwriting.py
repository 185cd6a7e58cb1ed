"""A run that replaces another leaves the old one whole until the new one is."""

import shutil
from pathlib import Path

import pytest

import nlbp
from nlbp.runs import folder

JOB = {"backend": "fixed", "words": 20, "hidden": 4, "epochs": 4}
AGAIN = JOB | {"from_": "r", "out": "r", "eta": 0.1}


def stop_after(epoch):
    def on_epoch(record):
        if record.epoch == epoch:
            raise KeyboardInterrupt

    return on_epoch


@pytest.fixture
def hashes():
    """Of the run in `r`, and of one that goes on from it."""
    old = nlbp.train(**JOB, out="r").run.weights_sha256
    return old, nlbp.train(**AGAIN | {"out": "other"}).run.weights_sha256


def test_an_interrupted_replacement_leaves_the_old_run_and_resumes(hashes):
    with pytest.raises(KeyboardInterrupt):
        nlbp.train(**AGAIN, overwrite=True, on_epoch=stop_after(2))
    assert nlbp.load_run("r").weights_sha256 == hashes[0]
    resumed = []
    nlbp.train(**AGAIN, resume=True, on_epoch=resumed.append)
    assert (len(resumed), nlbp.load_run("r").weights_sha256) == (2, hashes[1])
    assert not Path("r/.replacement").exists()


def test_a_kill_at_any_write_leaves_one_run_or_the_other(hashes, monkeypatch):
    real, found = folder.write_whole, []

    def write(path, content):
        shutil.rmtree("killed", ignore_errors=True)
        found.append(nlbp.load_run(shutil.copytree("r", "killed")).weights_sha256)
        real(path, content)

    monkeypatch.setattr(folder, "write_whole", write)
    nlbp.train(**AGAIN, overwrite=True)
    assert list(dict.fromkeys(found)) == list(hashes)
    # The last copy was made while the new run was moving in.
    monkeypatch.setattr(folder, "write_whole", real)
    assert nlbp.train(**JOB, out="killed", overwrite=True).run.weights_sha256 == hashes[0]
    assert nlbp.load_run("killed").weights_sha256 == hashes[0]
