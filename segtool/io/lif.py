"""Leica LIF, through liffile."""

from functools import partial
from pathlib import Path

import numpy as np
from liffile import LifFile

from segtool.io.header import Header
from segtool.io.lazy import Raw, Whole
from segtool.io.units import sized

ROLES = {"C": "C", "S": "C", "λ": "C", "Λ": "C", "Z": "Z", "Y": "Y", "X": "X"}  # any other axis is frames


def _decode(path: Path, series: int) -> np.ndarray:
    with LifFile(path) as file:
        return file.images[series].asarray()


def read_header(path: Path, indices: bool, series: int) -> Header:
    with LifFile(path) as file:
        image = file.images[series]
        axes = "".join(ROLES.get(name[0], "T") for name in image.sizes)
        header = Header("LIF", Whole(partial(_decode, path, series), image.shape, image.dtype), axes)
        header.series, header.colour = len(file.images), "S" in image.sizes
        steps = {axis: np.diff(image.coords[axis][:2]) for axis in "XYZ" if axis in image.coords}
        header.geometry = sized({axis: (float(step[0]), "m") for axis, step in steps.items()}, "µm")
        if not header.colour and image.memory_block.size == image.nbytes:
            header.windowed = Raw(path, image.memory_block.offset, image.shape, image.dtype)
    return header
