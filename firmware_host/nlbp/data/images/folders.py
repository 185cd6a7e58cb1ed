"""What a folder holds: IDX files, or pictures in a subfolder for each class."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from nlbp.common import run_names
from nlbp.common.text import some
from nlbp.tables.reading import Subset
from nlbp_hdl.errors import NlbpError

log = logging.getLogger(__name__)

PICTURES = {
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm"),
}
#: What systems leave in a folder, beside names that begin with a dot.
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__"}
#: As in train-images-idx3-ubyte.gz, t10k-labels.idx1-ubyte and emnist-digits-test-images-idx3-ubyte
_IDX = re.compile(
    r"(?P<set>.*?)(?P<part>train|t10k|test)[-_.](?P<holds>images|labels)"
    r"(?:[-_.]idx\d?(?:[-_.]\w+?)?|[-_.]ubyte)?(?: ?\(\d+\))?(?:\.(?:gz|bz2|xz|zip))?",
    re.IGNORECASE,
)
#: The folders above those of the classes. Of those to be held out, the first that is there counts.
_PARTS = {"train": ["train(ing)?"], "test": ["test(ing)?", "val(id|idation)?"]}


def entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """Its folders and its files, with numbers in their order, and without litter or runs."""
    with os.scandir(folder) as scan:
        found = [e for e in scan if not e.name.startswith(".") and e.name.lower() not in _LITTER]
    found.sort(key=lambda entry: (in_order(entry.name), entry.name))
    folders = [folder / each.name for each in found if each.is_dir()]
    folders = [each for each in folders if not (each / run_names.LEARNED).exists()]
    return folders, [folder / each.name for each in found if not each.is_dir()]


def in_order(name: str) -> list[str | int]:
    """A key that sorts 2 before 10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def files_below(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Links are followed, but not in a circle."""
    if (real := folder.resolve()) not in above:
        folders, files = entries(folder)
        yield from files
        for each in folders:
            yield from files_below(each, above | {real})


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def idx_files(path: Path) -> dict[tuple[str, str], Path]:
    """By `train` or `test`, and by `images` or `labels`: those in a folder, or beside a file.

    torchvision keeps them in MNIST/raw, and Kaggle each in a folder of its name.
    """
    named = None if path.is_dir() else _IDX.fullmatch(path.name)
    level = [path] if path.is_dir() else [path.parent] * bool(named)
    sets: dict[str, dict[tuple[str, str], Path]] = {}
    for _ in range(3 if path.is_dir() else 1):
        listings = [entries(folder) for folder in level]
        for file in (file for _, files in listings for file in files):
            if (name := _IDX.fullmatch(file.name)) and (not named or name["set"] == named["set"]):
                part = "train" if name["part"].lower() == "train" else "test"
                home = file.parent.parent if _IDX.fullmatch(file.parent.name) else file.parent
                found = sets.setdefault(str(home / name["set"]), {})
                found.setdefault((part, name["holds"].lower()), file)
        if any(is_picture(file) for _, files in listings for file in files) and level != [path]:
            break
        level = [folder for folders, _ in listings for folder in folders]
    if len(sets) > 1:
        firsts = [
            str(found.get(("train", "images"), min(found.values()))) for found in sets.values()
        ]
        raise NlbpError(f"{path} holds several sets of IDX files: name one of {some(firsts, 8)}")
    return next(iter(sets.values()), {})


def idx_part(path: Path) -> str:
    """`train` or `test`, by a file's name."""
    name = _IDX.fullmatch(path.name)
    return "train" if not name or name["part"].lower() == "train" else "test"


def part_folder(folder: Path, part: Subset) -> Path | None:
    """The one that holds the classes of this part. None if there are no parts, or not this one."""
    folders = entries(_unwrapped(folder))[0]

    def named(words: str) -> list[Path]:
        name = re.compile(rf"(.+[-_ ])?{words}([-_ ]?(set|data|images))?", re.IGNORECASE)
        return [each for each in folders if name.fullmatch(each.name)]

    train, tests = named(_PARTS["train"][0]), [f for w in _PARTS["test"] for f in named(w)]
    # A class may be called `train`, as one of vehicles is.
    if len(train) != 1 or not entries(train[0])[0]:
        return None
    labelled = (each for each in map(_unwrapped, tests) if entries(each)[0])
    return _unwrapped(train[0]) if part == "train" else next(labelled, None)


def _unwrapped(folder: Path) -> Path:
    """An archive often unpacks into one folder more."""
    folders = entries(folder)[0]
    if len(folders) == 1 and not folders[0].is_symlink() and entries(folders[0])[0]:
        return _unwrapped(folders[0])
    return folder


def pictures_below(folder: Path) -> list[Path]:
    files = list(files_below(folder))
    _warn_of_left_out(folder, [f for f in files if not is_picture(f)], "no pictures")
    return list(filter(is_picture, files))


def by_class(folder: Path) -> dict[str, list[Path]]:
    folders, loose = entries(folder := _unwrapped(folder))
    found = {each.name: list(files_below(each)) for each in folders}
    classes = {name: list(filter(is_picture, files)) for name, files in found.items()}
    if not any(classes.values()):
        raise NlbpError(
            f"{folder} holds neither IDX files, such as train-images-idx3-ubyte.gz, "
            "nor a subfolder of pictures for each class"
        )
    others = [file for files in found.values() for file in files if not is_picture(file)]
    _warn_of_left_out(folder, others, "no pictures")
    _warn_of_left_out(folder, list(filter(is_picture, loose)), "in no class's subfolder")
    return {name: files for name, files in classes.items() if files}


def _warn_of_left_out(folder: Path, files: list[Path], reason: str) -> None:
    if files:
        names = some([str(file.relative_to(folder)) for file in files], 3)
        log.warning("%s: left out files that are %s: %s", folder, reason, names)
