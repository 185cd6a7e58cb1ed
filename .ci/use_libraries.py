"""A little of everything that leans on a library, in one process, for check-lowest."""

import importlib
import json
import pkgutil
import sys
from pathlib import Path

import numpy as np
import scipy.io
import xlsxwriter
from distributed import Client
from PIL import Image
from scipy.io import wavfile
from typer.testing import CliRunner

import nlbp
from nlbp.cli import app
from nlbp.estimators import NlbpClassifier
from nlbp.tables import read_table


def run(line: str) -> None:
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    if result.exit_code:
        sys.exit(f"nlbp {line}:\n{result.output}")


for module in pkgutil.walk_packages(nlbp.__path__, "nlbp."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)

x = np.random.default_rng(0).normal(size=(40, 2)).astype(np.float32)
rows = [["a", "b", "y"], *([a, b, "sûr" if a > 0 else "bad, very"] for a, b in x.tolist())]
Path("t.csv").write_text("".join(";".join(map(str, row)) + "\n" for row in rows), "cp1252")
with xlsxwriter.Workbook("t.xlsx") as book:
    sheet = book.add_worksheet()
    for number, row in enumerate(rows):
        sheet.write_row(number, 0, row)
scipy.io.savemat("t.mat", {"bench": {"x": x}})
wavfile.write("t.wav", 8000, x)
(x * 4096).astype("<i2").tofile("t.sigmf-data")
about = {"core:datatype": "ci16_le", "core:version": "1.2.0"}
meta = {"global": about, "captures": [{"core:sample_start": 0}], "annotations": []}
Path("t.sigmf-meta").write_text(json.dumps(meta))
for suffix in "csv", "xlsx", "mat", "wav", "sigmf-meta":
    table = read_table(f"t.{suffix}")
    scale = 8 if suffix == "sigmf-meta" else 1
    np.testing.assert_allclose(scale * table.numbers(*table.select("2")), x[:, 1], atol=1e-3)


run("--help")
run("train --help")
run("train --data t.csv --target y --backend fixed --epochs 1 --hidden 2 --test 0.2 --out r")
run("predict r --input t.xlsx --output answers.csv")
run("export r --onnx r.onnx")
for shade in 0, 255:
    Path(f"pictures/{shade}").mkdir(parents=True)
    Image.new("LA", (6, 6), (shade, 200)).save(f"pictures/{shade}/a.png")
run("train --data pictures --backend fixed --epochs 1 --hidden 2 --out p")
NlbpClassifier(2, epochs=1).fit(x, x[:, 0] > 0).predict(x)
with Client(processes=False, dashboard_address="127.0.0.1:0") as client:
    assert client.submit(abs, -1).result() == 1
