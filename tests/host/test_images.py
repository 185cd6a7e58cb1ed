"""Images in every form give the same patterns, and every command takes them."""

import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nlbp as api
from nlbp.data.datasets import load_dataset
from nlbp.data.images import stack
from nlbp.data.images.pictures import read_pictures
from nlbp.estimators import NlbpClassifier, NlbpRegressor
from nlbp.ip.headers import network_header
from nlbp.studies.provenance import JobDigests
from nlbp_hdl.errors import NlbpError
from nlbp_sim.curves import TANH
from support import cli
from support.images import save_idx, save_pictures, strokes
from support.tables import joined, saved

# Sorted by class, as a folder's pictures are. The sides differ, so that none can stand for another.
SHAPE = 16, 20, 1
X, Y = (each[np.argsort(np.arange(60) % 3, kind="stable")] for each in strokes(60, SHAPE))
TEST_X, TEST_Y = (
    each[np.argsort(np.arange(9) % 3, kind="stable")] for each in strokes(9, SHAPE, 1)
)
QUICK = {"backend": "fixed", "hidden": 8, "epochs": 10, "store": False}


def dataset(data, **options):
    return load_dataset(api.Settings(data=data, **options), TANH)


def idx(folder="d", name="{part}-{holds}-idx{axes}-ubyte.gz", test="t10k"):
    for part, arrays in ("train", (X[..., 0], Y)), (test, (TEST_X[..., 0], TEST_Y)):
        for holds, array in zip(("images", "labels"), arrays, strict=True):
            save_idx(Path(folder, name.format(part=part, holds=holds, axes=array.ndim)), array)
    return {"data": "d"}


def npz(change=lambda x: x, names="x_train y_train x_test y_test", label=lambda y: y, **more):
    arrays = change(X), label(Y), change(TEST_X), label(TEST_Y)
    np.savez_compressed("d.npz", **dict(zip(names.split(), arrays, strict=True)), **more)
    return {"data": "d.npz"}


def csv(header, row=lambda number, label, pixels: [label, *pixels], **options):
    for name, images, labels in ("a.csv", X, Y), ("b.csv", TEST_X, TEST_Y):
        flat = zip(labels.tolist(), images.reshape(len(labels), -1).tolist(), strict=True)
        rows = [row(number, *each) for number, each in enumerate(flat)]
        Path(name).write_text(joined([header] * bool(header) + rows))
    return {"data": "a.csv", "test": "b.csv", "shape": "16,20"} | options


def folders(train="d/train", test="d/test", suffix="png"):
    save_pictures(train, X, Y, suffix)
    save_pictures(test, TEST_X, TEST_Y, suffix)
    for litter in ".DS_Store", "0/Thumbs.db", "1/._3.png", ".ipynb_checkpoints/a.png":
        Path(train, litter).parent.mkdir(exist_ok=True)
        Path(train, litter).write_bytes(b"\0litter")
    return {"data": "d"}


def lone_files():
    return {
        "data": save_idx("images", X.reshape(len(X), -1) / 255, 0x0D),
        "targets": save_idx("labels.gz", Y, 0x0C),
        "test": save_idx("more", TEST_X),
        "test_targets": saved(joined([["id", "label"], *enumerate(TEST_Y.tolist())])),
        "shape": "16,20",
    }


def kmnist():
    arrays = {"data": X[..., 0], "targets": Y, "test": TEST_X[..., 0], "test_targets": TEST_Y}
    for name, array in arrays.items():
        np.savez(f"{name}.npz", array)
    return {name: f"{name}.npz" for name in arrays}


PIXELS = [f"pixel{place}" for place in range(X[0].size)]
BY_NAME = np.argsort(PIXELS)
FORMS = {
    "idx": idx,
    "idx unpacked, with dots": lambda: idx(name="{part}-{holds}.idx{axes}-ubyte"),
    "torchvision": lambda: (
        idx("d/MNIST/raw") | idx("d/MNIST/raw", "{part}-{holds}-idx{axes}-ubyte")
    ),
    "kaggle's idx": lambda: idx(
        name="{part}-{holds}-idx{axes}-ubyte/{part}-{holds}-idx{axes}-ubyte"
    ),
    "emnist": lambda: idx(name="emnist-digits-{part}-{holds}-idx{axes}-ubyte.gz", test="test"),
    "one of the four": lambda: idx() | {"data": "d/train-images-idx3-ubyte.gz"},
    "lone files": lone_files,
    "kmnist": kmnist,
    "keras": lambda: npz(lambda x: x[..., 0]),
    "medmnist": lambda: npz(
        names="train_images train_labels test_images test_labels",
        label=lambda y: y[:, None],
        val_images=X[:2],
        val_labels=Y[:2],
    ),
    "torch": lambda: npz(lambda x: np.moveaxis(x, 3, 1).astype("f") / 255),
    "floats to 255, one-hot": lambda: npz(lambda x: 1.0 * x, label=lambda y: np.eye(3)[y]),
    "16 bits by columns": lambda: npz(lambda x: np.asfortranarray(x * np.uint16(257))),
    "flat": lambda: npz(lambda x: x.reshape(len(x), -1)) | {"shape": "16,20"},
    "kaggle's csv": lambda: csv(["label", *PIXELS]),
    "no header": lambda: csv([], target=1),
    "an id, and sorted names": lambda: csv(
        ["id", *sorted(PIXELS), "digit"],
        lambda number, label, pixels: [number, *np.divide(pixels, 255)[BY_NAME].round(4), label],
        target="digit",
    ),
    "folders": folders,
    "wrapped folders": lambda: folders("d/set/Training", "d/set/val", "bmp"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_bytes(form):
    data = dataset(**FORMS[form]())
    assert (data.coding.pixels.shape, data.coding.labels) == (SHAPE, ("0", "1", "2"))
    for part, images, labels in (data.train, X, Y), (data.test, TEST_X, TEST_Y):
        assert part.pixels
        assert np.array_equal(part.values, images.reshape(len(labels), -1))
        assert np.array_equal(data.coding.classes(part.targets), labels)


@pytest.mark.parametrize("axis", [1, 3])
def test_colour_comes_first_or_last(axis):
    images, labels = strokes(6, (6, 7, 3))
    np.savez("d.npz", x=np.moveaxis(images, 3, axis), y=labels)
    assert np.array_equal(dataset("d.npz").train.values, images.reshape(6, -1))


def test_other_numbers_share_one_scale():
    levels = np.random.default_rng(0).integers(0, 17, (30, 8, 8))
    np.savez("digits.npz", x=levels, y=np.arange(30) % 3)
    assert np.array_equal(
        dataset("digits.npz").train.values.ravel(), np.rint(levels.ravel() * 255 / 16)
    )
    signed = (X - 100.0) / 7
    np.savez("signed.npz", x=signed, y=Y)
    data = dataset("signed.npz")
    assert np.allclose(data.train.values.ravel(), signed.ravel() * data.coding.pixels.scale)
    assert np.sqrt(np.mean(data.train.values**2)) == pytest.approx(0.5, abs=0.01)


def test_a_series_windows_stay_a_table():
    np.savez("d.npz", x=np.random.default_rng(0).random((20, 50, 3)), y=np.arange(20) % 2)
    assert len(dataset("d.npz").coding.columns) == 150


def test_many_numbered_classes_are_classes():
    np.savez("d.npz", x=X, y=np.arange(60) % 47)
    assert len(dataset("d.npz").coding.labels) == 47


def picture(image, name="a.png", **options):
    image.save(name, **options)
    return next(read_pictures("it", [Path(name)], None).pieces())[0].squeeze()


def test_pictures_are_read_as_they_are_shown():
    grey, colour = X[0, ..., 0], strokes(1, (5, 7, 3))[0][0]
    same = np.array_equal
    assert same(picture(Image.fromarray(grey).convert("RGB")), grey)
    assert same(picture(Image.fromarray(colour).quantize(256, Image.Quantize.MAXCOVERAGE)), colour)
    assert same(picture(Image.fromarray(grey > 100), "a.pbm"), 255 * (grey > 100))
    for name in "a.png", "a.tif", "a.pgm":
        assert same(picture(Image.fromarray(grey * np.int32(257)).convert("I;16"), name), grey)
    assert same(picture(Image.fromarray(grey.astype("f") / 255), "a.tif"), grey)
    assert same(picture(Image.fromarray(np.dstack([0 * grey, grey]))), 255 - grey)
    assert same(picture(Image.fromarray(np.dstack([*[0 * grey + 255] * 3, grey]))), grey)
    clear = picture(Image.fromarray(grey), transparency=int(grey[0, 0]))
    assert same(clear, np.where(grey == grey[0, 0], 255, grey))
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    for name in "a.png", "a.tif":
        assert same(picture(Image.fromarray(np.rot90(colour)), name, exif=exif), colour)


def test_one_coloured_picture_makes_all_coloured():
    save_pictures("d", X[::20], "abc")
    save_pictures("d", colour := strokes(1, (16, 20, 3))[0], "d")
    expected = np.concatenate([X[::20].repeat(3, axis=3), colour])
    assert np.array_equal(dataset("d").train.values.ravel(), expected.ravel())


def test_a_class_may_be_called_train():
    save_pictures("d", X[:3], ["test", "train", "bus"])
    assert dataset("d").coding.labels == ("bus", "test", "train")


def cut(path, keep):
    Path(path).write_bytes(Path(path).read_bytes()[:keep])


TRAIN, PLAIN = "d/train-images-idx3-ubyte", "{part}-{holds}-idx{axes}-ubyte"
FAULTS = [
    (folders, lambda: cut("d/train/1/25.png", 90), r"1/25\.png cannot be read"),
    (folders, lambda: cut("d/train/1/25.png", 0), r"1/25\.png is broken"),
    (folders, lambda: Image.new("L", (9, 7)).save("d/train/2/x.png"), r"x\.png is 9 pixels wide"),
    (folders, lambda: Image.new("L", (9, 7)).save("d/test/0/0.png"), r"0\.png is 9 .* must be 20"),
    (folders, lambda: Image.new("1", (900, 700)).save("d/train/0/0.png"), "over the limit"),
    (folders, lambda: shutil.copytree("d/train/1", "d/train/01"), "spell one class"),
    (folders, lambda: shutil.move("d/test/1", "d/test/cat"), "'cat' was not in the training"),
    (lambda: Path("d").mkdir() or {"data": "d"}, lambda: None, "neither IDX files"),
    (idx, lambda: cut(f"{TRAIN}.gz", 900), "cannot be unpacked"),
    (lambda: idx(name=PLAIN), lambda: cut(TRAIN, 900), "60 × 16 × 20 numbers, and is cut short"),
    (idx, lambda: save_idx("d/train-labels-idx1-ubyte.gz", Y[1:]), "60 images, and .* 59 labels"),
    (idx, lambda: Path("d/t10k-labels-idx1-ubyte.gz").unlink(), "t10k-images.* no file of labels"),
    (idx, lambda: idx(name="emnist-letters-" + PLAIN), "several sets"),
    (idx, lambda: Path(TRAIN).write_bytes(b"\0\0\x08\x03" + b"\x7f\0\0\0" * 3), "over the limit"),
    (lambda: idx() | {"shape": "20,16"}, lambda: None, "no images of 20 × 16"),
    (lambda: idx() | {"series": True}, lambda: None, "--series is not for images"),
    (lambda: npz(lambda x: np.where(x == 7, np.nan, x)), lambda: None, "row 0: .* not a finite"),
    (lambda: npz(label=lambda y: y[1:]), lambda: None, "has 60 .* has 59"),
    (lambda: csv(["label", "id", *PIXELS[1:]]), lambda: None, "319 columns"),
    (
        npz,
        lambda: saved(Path("d.npz").read_bytes()[:99] + Path("d.npz").read_bytes()[109:], "d.npz"),
        "d.npz is not a NumPy",
    ),
    (lambda: csv([]), lambda: None, "321 columns .* --target"),
    (
        lambda: csv(["label", *PIXELS], lambda n, y, p: [y, 2550 if n == 4 else 0, *p[1:]]),
        lambda: None,
        "row 6: a pixel is 2550",
    ),
]


@pytest.mark.parametrize(("form", "damage", "message"), FAULTS)
def test_a_fault_is_named(form, damage, message):
    options = form()
    damage()
    with pytest.raises(NlbpError, match=message):
        dataset(**options)


def test_too_many_pictures_are_refused_before_they_are_read(monkeypatch):
    monkeypatch.setattr(stack, "MAX_VALUES", X.size - 1)
    folders()
    cut("d/train/0/1.png", 0)
    with pytest.raises(NlbpError, match="19,200 values in all its images"):
        dataset("d")


def test_copies_are_held_out_together_and_unlabelled_images_are_dropped():
    labels = np.tile(Y, 2).astype(float)
    labels[[3, 63]] = np.nan
    np.savez("d.npz", x=np.tile(X, (2, 1, 1, 1)), y=labels)
    data = dataset("d.npz", test=0.25, missing="drop")
    train, test = ({row.tobytes() for row in part.values} for part in (data.train, data.test))
    assert (len(train & test), len(train | test), len(data.test)) == (0, 59, 30)
    assert X[3].tobytes() not in train | test


def test_a_run_predicts_from_every_form_and_goes_on_in_another(caplog):
    layers = "--layers", "conv:4:3,maxpool:2", "--activation", "relu", "--softmax"
    job = "--data", idx()["data"], *layers, "--epochs", 15, "--out", "r"
    first = cli.train(*job)
    assert (first["image_shape"], first["test_patterns"]) == ([16, 20, 1], 9)
    assert first["test_accuracy"] > 0.8
    assert Image.open("r/kernels.png").width > 200
    assert cli.train(*job, "--resume")["weights_sha256"] == first["weights_sha256"]

    save_pictures("p", TEST_X, TEST_Y)
    files = sorted(map(str, Path("p").glob("*/*")))
    expected = [each["scores"] for each in api.predict("r", TEST_X)]
    npz(lambda x: x / 255)
    csv(PIXELS, lambda number, label, pixels: pixels)
    for given in ["--input", "d"], ["--input", "d.npz"], ["--input", "b.csv"], ["p"], files:
        found = cli.nlbp("predict", "r", *given)["predictions"]
        assert [each["scores"] for each in found] == expected
    assert [each["file"] for each in found] == files
    assert [each["scores"] for each in api.predict("r", TEST_X[4, ..., 0])] == expected[4:5]
    for _ in range(2):
        cli.nlbp("predict", "r", "--input", "p", "--output", "found.csv")
    with pytest.raises(NlbpError, match="takes 0 to 255"):
        api.predict("r", TEST_X * 16.0)

    # The images that it learned are known again as pictures.
    save_pictures("p", X, Y, "bmp")
    later = api.train(data="p", from_="r", test=0.5, **QUICK | {"hidden": None, "epochs": 1})
    assert later.summary["test_patterns"] == 9
    assert "only the other 9 are scored" in caplog.text


def test_a_dense_network_shows_its_weights_and_mistakes():
    found = api.train(**folders(), **QUICK | {"epochs": 0, "store": True, "out": "r"})
    assert found.summary["network"] == "320-8-3"
    assert {"kernels.png", "mistakes.png"} <= {each.name for each in Path("r").iterdir()}
    assert json.loads(Path("r/config.json").read_text())["coding"]["pixels"]["white"] == 255
    assert "_WIDTH 20" in network_header("net", found.run, 1, False)


def test_the_gateware_learns_the_same_bits_from_pixels():
    np.savez("d.npz", **dict(zip("xy", strokes(12), strict=True)))
    found = cli.train("--data", "d.npz", "--hidden", 4, "--epochs", 2, backend="rtl")
    assert (found["image_shape"], found["equals_golden_model"]) == ([8, 8, 1], True)


def test_estimate_and_sweep():
    job = folders() | {"hidden": 4, "epochs": 2}
    assert api.estimate(**job, board="ecpix5-85f")["boards"]["ecpix5-85f"]["fits"]
    (row,) = api.sweep({name: [value] for name, value in job.items()}, jobs=1)
    assert row["test_accuracy"] == api.train(**QUICK | job).summary["test_accuracy"]
    before = JobDigests().of(api.Settings(**job))
    shutil.copy("d/train/0/1.png", "d/train/0/2.png")
    assert JobDigests().of(api.Settings(**job)) != before


def test_the_estimators_take_arrays_of_images():
    options = {"layers": "conv:4:3,maxpool:2", "softmax": True}
    fitted = [
        NlbpClassifier(activation="relu", epochs=15, options=options | more).fit(x, Y)
        for x, more in ((X, {}), (X.reshape(60, -1) / 255, {"shape": (16, 20)}))
    ]
    assert fitted[0].run_.weights_sha256 == fitted[1].run_.weights_sha256
    assert fitted[0].partial_fit(X, Y).score(TEST_X, TEST_Y) > 0.8
    assert NlbpRegressor(8).fit(X, 10.0 * Y).score(X, 10.0 * Y) > 0.9


def test_memory_holds_the_bytes_and_no_floats_of_them():
    def peak(count):
        images = np.random.default_rng(0).random((count, 32, 32), np.float32)
        np.savez("d.npz", x=images, y=np.arange(count) % 2)
        tracemalloc.start()
        api.train(data="d.npz", **QUICK | {"hidden": 1, "epochs": 1})
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(10)  # this compiles
    assert peak(20_000) - peak(4000) < 1.5 * 16_000 * 1024


def test_fashion_mnist():
    job = {"data": "/usr/share/datasets/fashion-mnist", "hidden": 16, "epochs": 1, "monitor": "off"}
    found = api.train(**QUICK | job).summary
    assert (found["patterns"], found["test_patterns"]) == (60_000, 10_000)
    assert found["test_accuracy"] > 0.8
