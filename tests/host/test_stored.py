"""What the releases wrote. The figures here are those that the releases themselves gave."""

import shutil
from pathlib import Path

import pytest

import nlbp
from nlbp.ip.saved import import_weights
from nlbp.training.rates.choices import rates_of
from support.cli import train

SERIES = Path(__file__).with_name("stored") / "v1-series"
AFTER_TWO_EPOCHS = "b295832a7a30fc729f12f8c06994d5f7ab7f093958673d72aaefb2cff865a06c"


@pytest.fixture(autouse=True)
def series():
    shutil.copytree(SERIES, ".", dirs_exist_ok=True)


def test_a_pipelines_series_predicts_and_keeps_its_rates():
    run = nlbp.load_run("run")
    assert run.weights_sha256 == AFTER_TWO_EPOCHS
    assert nlbp.predict(run, Path("signal.csv"))[-1]["value"] == 0.027171057507241317
    assert rates_of(run) == (0.0023757766874865707, 0.003629058834906219)


def test_it_resumes_with_the_defaults_that_it_began_with():
    flags = (
        "--data signal.csv --target y --series --window 3 --ahead 1 --hidden 2 --epochs 4 "
        "--test 0.2 --engine pipeline --cycles 1 --out run --resume"
    )
    wanted = "69dffe5fa26e011e24a8ca8e43de556904c2659fea476b879af8acca1087f22a"
    assert train(*flags.split())["weights_sha256"] == wanted
    assert nlbp.load_run("run").weights_sha256 == wanted


def test_a_chips_save_opens():
    assert import_weights("run", "save.bin", "home").weights_sha256 == AFTER_TWO_EPOCHS


def test_the_changelogs_flags_give_the_old_bits():
    flags = "--words 50 --hidden 8 --epochs 3 --eta 0.25 --eta-final 0.05 --lambda 0.125"
    wanted = "0713280468324b26006447babf76212783b24992ab960446ab428d7c118bc971"
    assert train(*flags.split())["weights_sha256"] == wanted


def test_an_import_resumes_as_the_network_that_it_was_made_into():
    shutil.copytree(SERIES.with_name("v1-import"), ".", dirs_exist_ok=True)
    flags = "--data rows.csv --target y --from net.onnx --epochs 3 --out run --resume"
    wanted = "51af48cfb42f785864b9556a09577780158ec47aa908b8ebdf3fd71c214f84f7"
    assert train(*flags.split())["weights_sha256"] == wanted
