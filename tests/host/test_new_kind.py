"""CONTRIBUTING.md's five files add a kind of layer. Here it is a dense one by another name."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import train

ROOT = Path(__file__).parents[2]
PACKAGES = "hdl", "sim", "firmware_host"
FILES = {
    "hdl/nlbp_hdl/layers.py": 'class Full(Dense):\n    kind = "full"\n\nKINDS["full"] = Full',
    "sim/nlbp_sim/plain/full.py": "from .dense import SUMS",
    "sim/nlbp_sim/compiled/full.py": "from .dense import backward, forward, update",
    "hdl/nlbp_hdl/pipeline/full.py": "from .dense import SYNAPSE",
    "firmware_host/nlbp/exchange/full.py": "from .dense import fields, read, write\nOPERATORS = ()",
}


def changed(*arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, PACKAGES))}
    command = [sys.executable, "-m", "nlbp", *arguments, "--json"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


@pytest.mark.long
def test_five_files_add_a_kind_of_layer(flowers):
    for folder in *PACKAGES, "constraints":
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in FILES.items():
        with Path(name).open("a", encoding="utf-8") as file:
            file.write(f"\n{text}\n")
    job = *flowers, "--epochs", "2", "--engine", "pipeline", "--cycles", "12"
    wanted = train(*job, "--hidden", "3,2")["weights_sha256"]
    found = changed("train", *job, "--layers", "full:3,dense:2", "--out", "r")
    assert (found["backend"], found["layers"]) == ("rtl", ["full:3", "dense:2"])
    assert (found["weights_sha256"], found["equals_golden_model"]) == (wanted, True)
    changed("export", "r", "--onnx", "r.onnx")
    again = changed("train", *flowers, "--from", "r.onnx", "--epochs", "0", "--backend", "fixed")
    assert (again["weights_sha256"], again["layers"]) == (wanted, found["layers"])
