"""Zeiss CZI, through pylibCZIrw. Each scene is a series, with its tiles put together."""

from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw import czi

from segtool.errors import SegtoolError
from segtool.image.tiles import Window
from segtool.io.header import Header
from segtool.io.lazy import Computed
from segtool.io.units import sized

TYPES = {"Gray8": "u1", "Gray16": "u2", "Gray32Float": "f4", "Bgr24": "u1", "Bgr48": "u2", "Bgr96Float": "f4"}


def _read(
    path: Path, scene: int | None, corner: tuple[int, int], channels: int, dtype: Any, window: Window
) -> np.ndarray:
    box = (corner[0] + window.start[2], corner[1] + window.start[1], window.shape[2], window.shape[1])
    with czi.open_czi(str(path)) as file:

        def bands(z: int) -> np.ndarray:
            planes = (file.read(box, {"T": window.frame, "Z": z, "C": c}, scene) for c in range(channels))
            return np.concatenate([np.moveaxis(plane, 2, 0)[::-1] for plane in planes], dtype=dtype)  # from BGR

        return np.stack([bands(z) for z in range(window.start[0], window.stop[0])], axis=1)


def read_header(path: Path, indices: bool, series: int) -> Header:
    with czi.open_czi(str(path)) as file:
        sizes = {axis: stop - start for axis, (start, stop) in file.total_bounding_box.items()}
        scenes = sorted(file.scenes_bounding_rectangle_no_pyramid.items())
        scene, box = scenes[series] if scenes else (None, file.total_bounding_rectangle_no_pyramid)
        kinds, said = list(file.pixel_types.values()), ElementTree.fromstring(file.raw_metadata or "<none/>")
    if other := [axis for axis, n in sizes.items() if n > 1 and axis not in "TZCYXS"]:
        raise SegtoolError(f"it has a further axis, {other[0]}, of views or phases; process or export it in ZEN first")
    dtype, bands = np.result_type(*map(TYPES.__getitem__, kinds)), sum(3 if "Bgr" in kind else 1 for kind in kinds)
    read = partial(_read, path, scene, (box.x, box.y), sizes["C"], dtype)
    array = Computed(read, (sizes["T"], sizes["Z"], box.h, box.w), bands, dtype)
    header = Header(
        "CZI", array.whole(), array.axes, array, colour=bands == 3 * len(kinds) == 3, series=len(scenes) or 1
    )
    distances = said.iterfind(".//Scaling/Items/Distance")
    header.geometry = sized({each.attrib["Id"]: (float(each.findtext("Value") or 0), "m") for each in distances}, "µm")
    channels = said.iterfind(".//Information/Image/Dimensions/Channels/Channel")
    header.band_names = tuple(channel.get("Name", "") for channel in channels)
    return header
