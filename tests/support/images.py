"""Small made-up images, and the files that people keep such in."""

import gzip
import struct
from pathlib import Path

import numpy as np
from PIL import Image


def strokes(count, shape=(8, 8, 1), seed=0):
    """Bytes with a bright row, column or diagonal on a noisy ground, and those three classes."""
    random, (height, width, _) = np.random.default_rng(seed), shape
    labels, places = np.arange(count) % 3, random.integers(1, min(height, width) - 1, count)
    rows, columns = np.indices((height, width))
    images = random.integers(0, 90, (count, *shape), dtype=np.uint8)
    for image, label, place in zip(images, labels, places, strict=True):
        image[[rows == place, columns == place, rows == columns][label]] = 255
    return images, labels


def save_idx(path, array, code=0x08):
    content = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    content += array.astype({0x08: "u1", 0x0C: ">i4", 0x0D: ">f4"}[code]).tobytes()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(gzip.compress(content) if str(path).endswith(".gz") else content)
    return path


def save_pictures(folder, images, labels, suffix="png"):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (home := Path(folder, str(label))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.squeeze()).save(home / f"{number}.{suffix}")
    return folder
