"""Lexicons, tables and speech."""

import functools
import hashlib
import http.server
import threading
import unicodedata
import wave
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn import datasets
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nlbp as api
from nlbp.data.words import fetch
from nlbp.data.words.align import read_cmudict
from nlbp.data.words.coding import Coding
from nlbp.data.words.lexicon import Entry, embedded_lexicon, read_lexicon, read_word_list
from nlbp.data.words.speech import to_ipa
from nlbp.estimators import NlbpClassifier, NlbpRegressor
from nlbp.tables import read_table
from support.cli import nlbp, refusal, train

CAT, DOG = Entry("cat", "k@t", ">1<"), Entry("dog", "dcg", ">1<")
fuzz = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


def saved(text, name="file"):
    Path(name).write_text(text, newline="")
    return name


@pytest.mark.parametrize(
    "text",
    [
        "cat\tk@t\t>1<\t0\ndog\tdcg\t>1<\t0\n",
        "\ufeffMy words\r\n\r\nCAT;k@t;>1<\r\n;;\r\nDog;dcg;>1<",
        "cat  k@t >1<\ndog,dcg,>1<,0",
    ],
)
def test_a_lexicon_as_people_save_it(text):
    assert read_lexicon(saved(text)) == [CAT, DOG]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("cat k@t >1<\ndog d$g >1<", "line 2: unknown phoneme '$'"),
        ("cat k@ >1<", "line 1"),
    ],
)
def test_a_faulty_lexicon_is_named(text, message):
    assert message in refusal("train", "--data", saved(text))


@fuzz
@given(st.binary(max_size=60) | st.text('cat k@>1<\t\n;,"#-0.e', max_size=60).map(str.encode))
@pytest.mark.parametrize("reader", [read_lexicon, read_word_list, read_table])
def test_any_bytes_give_data_or_a_message(reader, data):
    Path("file").write_bytes(data)
    try:
        assert len(reader("file")) > 0
    except api.NlbpError as error:
        assert "file" in str(error)


@pytest.mark.corpus
def test_the_corpus_and_its_list(corpus_dir):
    assert len(read_word_list(corpus_dir / "nettalk.list")) > 990
    assert 19_000 < len(read_lexicon(corpus_dir / "nettalk.data")) <= 20_008


@pytest.mark.parametrize("outputs", ["features", "one-hot"])
def test_targets_decode_to_their_words(outputs):
    entries, coding = embedded_lexicon(), Coding(outputs=outputs)
    assert len(entries) == 20_000
    words = [entry.word for entry in entries[:3000]]
    assert coding.decode(words, coding.encode(entries[:3000]).patterns.targets) == entries[:3000]


def test_align_makes_a_lexicon():
    found = nlbp(
        "data",
        "align",
        saved(";;; mine\nCAT  K AE1 T\nknight N AY1 T\nbox B AA1 K S\nmr M IH1 S T ER0\n"),
    )
    assert [entry.phonemes for entry in read_lexicon(found["path"])] == ["k@t", "-nA--t", "baX"]
    assert found["skipped"] == ["mr"]


@pytest.mark.parametrize(
    "content",
    [
        b";;; # mine\n;;;\n#HASH  HH AE1 SH\nD\xc9J\xc0  D EY1 ZH AA0\nCAT  K AE1 T",
        b"## Date:  1-1-95\n##\n## \n##made up\n#HASH  HH AE1 SH\nCAT  K AE1 T   \n",
        b"#\n# note\n#note: old\n#hash HH AE1 SH\ncat K AE1 T # pet\ncat(2) K AA1 T #rare\n",
        b"#HASH 1 HH AE1 SH\nCAT 1 K AE1 T\nCAT 2 K AA1 T\n",
    ],
    ids=["semicolons", "two hashes", "one hash", "numbered"],
)
def test_each_style_of_cmudict(content):
    Path("file").write_bytes(content)
    found = read_cmudict("file")
    assert found.keys() - {"déjà"} == {"#hash", "cat"}
    assert found["cat"] == ["K", "AE1", "T"]


def test_a_rare_faulty_line_of_a_dictionary_is_skipped_aloud():
    sound = "".join(f"CAT({n})  K AE1 T\n{'T' * n}AT  T AE1 T\n" for n in range(1, 100))
    found = nlbp("data", "align", saved(sound + "AT  AE1 T\nDOG  D AO G\n"))
    assert "line 200" in found["warnings"][0]
    assert "line 2" in refusal("data", "align", saved("CAT  K AE1 T\nDOG  D AO G\n", "few"))


def test_fetch_checks_the_hash_and_shows_the_licence(monkeypatch, tmp_path):
    content = Path(saved("For research only.\n-----\ncat k@t >1< 0\n", "served")).read_bytes()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/served"
        assert "is not the corpus" in refusal("data", "fetch", "--url", url)
        assert not Path("nettalk.data").exists()
        monkeypatch.setattr(fetch, "CORPUS_SHA256", hashlib.sha256(content).hexdigest())
        assert nlbp("data", "fetch", "--url", url)["licence"] == "For research only."
        server.shutdown()
    assert Path("nettalk.data").read_bytes() == content


def test_running_text_is_spoken():
    assert to_ipa(Entry("ship", "S-Ip", ">>1<")) == "ˈʃɪp"
    train("--words", 200, "--out", "r")
    found = nlbp(
        "predict",
        "r",
        "--input",
        saved("The café's open;\nwell-known [[x]]."),
        "--ipa",
        "--wav",
        "said.wav",
    )
    assert [each["word"] for each in found["predictions"]] == [
        "the",
        "cafe's",
        "open",
        "well",
        "known",
        "x",
    ]
    with wave.open("said.wav") as sound:
        assert sound.getnframes() > sound.getframerate() / 2


def test_a_table_as_a_spreadsheet_saves_it(flowers):
    clean = train(*flowers)["weights_sha256"]
    header, *rows = Path("flowers.csv").read_text().replace(",", ";").replace(".", ",").splitlines()
    saved(
        "\r\n".join(["\ufeffMy garden;;;", "", header.upper(), *rows[:9], ";;;", *rows[9:]]),
        "flowers.csv",
    )
    assert train(*flowers)["weights_sha256"] == clean


def test_an_accent_is_one_letter_however_it_is_saved():
    table = "x,côté,y\n1,café,é\n2,thé,b\n3,café,é\n4,thé,b\n"
    header, *rows = table.splitlines(keepends=True)
    mixed = [unicodedata.normalize("NFD", line) for line in (header, *rows[:2])] + rows[2:]
    clean, other = (
        train("--data", saved(text), "--target", "côté") for text in (table, "".join(mixed))
    )
    assert other["weights_sha256"] == clean["weights_sha256"]


def test_predict_matches_columns_by_name(flowers):
    assert train(*flowers, "--test", 0.2, "--out", "r")["test_accuracy"] > 0.85
    table = saved("place,id,height,length\nsun,1,100,8.1\nshade,2,100,3.9\n")
    first, second = nlbp("predict", "r", "--input", table, "--output", "out.csv")["predictions"]
    assert (first["label"], second["label"]) == ("Lily", "iris")
    assert first["scores"]["Lily"] > 0.5
    assert Path("out.csv").read_text(encoding="utf-8-sig").startswith("label,score_iris")
    for text, message in (
        (
            "place,height,length\nsun,1,2\nbog,1,2",
            "row 3, column 'place': 'bog' was not in the training",
        ),
        ("place,height,length\nsun,,2", "row 2, column 'height': missing value"),
        ("place,hight,length\nsun,1,2", "no column 'height' (did you mean 'hight'?)"),
    ):
        assert message in refusal("predict", "r", "--input", saved(text))


def test_labels_stay_text_in_a_spreadsheet():
    train("--data", saved("x,y\n1,=1+1\n2,b\n"), "--target", "y", "--out", "r")
    nlbp("predict", "r", "--input", "file", "--output", "out.csv")
    assert "\n'=1+1," in Path("out.csv").read_text(encoding="utf-8-sig")


def test_regression_from_an_npz_file():
    x = np.random.default_rng(0).uniform(-2, 2, (300, 2))
    np.savez("data.npz", x=x, y=500 + 40 * np.sin(x[:, 0]) * x[:, 1])
    train("--data", "data.npz", "--hidden", 16, "--epochs", 60, "--out", "r")
    assert api.predict("r", np.array([[1.5, 1.0]]))[0]["value"] == pytest.approx(540, abs=6)


@pytest.mark.long
def test_an_mnist_sized_network_in_gateware():
    images = np.random.default_rng(0).integers(0, 256, (20, 28, 28), dtype=np.uint8)
    np.savez("images.npz", x=images, y=np.arange(20) % 10)
    found = train("--data", "images.npz", "--hidden", 100, "--epochs", 1, backend="rtl")
    assert (found["network"], found["equals_golden_model"]) == ("784-100-10", True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("load", [datasets.load_digits, datasets.load_breast_cancer])
def test_within_two_points_of_scikit_learn(load):
    x, x_test, y, y_test = train_test_split(*load(return_X_y=True), random_state=0)
    np.savez("all.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    ours = train("--data", "all.npz", "--test", "all.npz", "--hidden", 32, "--epochs", 50)
    theirs = make_pipeline(StandardScaler(), MLPClassifier(32, random_state=0)).fit(x, y)
    assert ours["test_accuracy"] > theirs.score(x_test, y_test) - 0.02


def test_the_estimators_in_pipelines():
    x, y = datasets.load_iris(return_X_y=True)
    names = np.array(["b", "a", "c"])[y]
    assert (
        cross_val_score(make_pipeline(StandardScaler(), NlbpClassifier(8)), x, names, cv=3).mean()
        > 0.9
    )
    assert NlbpRegressor().fit(x[:, :3], x[:, 3]).score(x[:, :3], x[:, 3]) > 0.9

    model, rows = NlbpClassifier(8), np.random.default_rng(0).permutation(150)
    for part in np.split(np.tile(rows, 8), 40):
        model.partial_fit(x[part], names[part], classes=["a", "b", "c"])
    assert model.score(x, names) > 0.9
    np.testing.assert_allclose(model.predict_proba(x).sum(axis=1), 1)
