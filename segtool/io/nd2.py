"""Nikon ND2, through nd2. Each stage position is a series."""

from functools import partial
from pathlib import Path

import nd2
import numpy as np

from segtool.io.header import Header
from segtool.io.lazy import Chunked, Whole
from segtool.io.units import sized

ROLES = {"C": "C", "S": "C", "Z": "Z", "Y": "Y", "X": "X"}  # any other loop is frames
IN_A_FRAME = "CYXS"


def _decode(path: Path, position: int) -> np.ndarray:
    with nd2.ND2File(path) as file:
        return file.asarray(position)


def _frame(path: Path, position: int, chunk: tuple[int, ...], place: tuple[int, ...]) -> np.ndarray:
    with nd2.ND2File(path) as file:
        loops, own = {axis: n for axis, n in file.sizes.items() if axis not in IN_A_FRAME}, iter(place)
        at = [position if axis == "P" else next(own) for axis in loops]
        return np.array(file.read_frame(np.ravel_multi_index(at, [*loops.values()]) if at else 0)).reshape(chunk)


def read_header(path: Path, indices: bool, series: int) -> Header:
    with nd2.ND2File(path) as file:
        sizes = {axis: n for axis, n in file.sizes.items() if axis != "P"}
        shape, axes = tuple(sizes.values()), "".join(ROLES.get(axis, "T") for axis in sizes)
        header = Header("ND2", Whole(partial(_decode, path, series), shape, file.dtype), axes, colour=file.is_rgb)
        chunk = tuple(n if axis in IN_A_FRAME else 1 for axis, n in sizes.items())
        header.windowed = Chunked(partial(_frame, path, series, chunk), shape, file.dtype, chunk)
        header.series = file.sizes.get("P", 1)
        if channels := getattr(file.metadata, "channels", None):
            volume, header.band_names = channels[0].volume, tuple(each.channel.name for each in channels)
            known = zip("XYZ", volume.axesCalibration, volume.axesCalibrated, strict=True)
            header.geometry = sized({axis: (size, "µm") for axis, size, calibrated in known if calibrated})
    return header
