"""NIfTI and Analyze, through nibabel."""

from functools import partial
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from segtool.image.scene import Scaling, Scene
from segtool.io.header import Geometry, Header
from segtool.io.lazy import Raw, Whole
from segtool.io.stamp import Stamp


def _decode(path: Path) -> np.ndarray:
    return nibabel.load(path, mmap=False).dataobj.get_unscaled()  # type: ignore[attr-defined]


def _is_time(header: Any) -> bool:
    """Whether the fourth axis is."""
    volumes, step = (*header.get_data_shape(), 1, 1, 1)[3], float(header["pixdim"][4])
    if volumes == 1 or header.get_intent()[0] in ("time series", "label"):
        return True
    unit = header.get_xyzt_units()[1]
    timed = unit in ("sec", "msec", "usec") or (unit == "unknown" and step != 1)
    return timed and step > 0 and header["intent_code"] == 0


def read_header(path: Path, indices: bool, series: int) -> Header:
    image: Any = nibabel.load(path)
    stored, own = image.dataobj, image.header
    if not isinstance(image, nibabel.Nifti1Image):
        own = nibabel.Nifti1Image.from_image(image).header
    sizes = [abs(float(size)) or 1.0 for size in (*own.get_zooms(), 1, 1)[:3]]
    unit = {"meter": "m", "micron": "µm"}.get(own.get_xyzt_units()[0], "mm")
    axes = ("XYZTCCC" if _is_time(own) else "XYZCCCC")[: len(image.shape)]
    header = Header("NIfTI", Whole(partial(_decode, path), image.shape, stored.dtype), axes)
    header.geometry = Geometry(tuple(sizes[::-1]), unit, nifti=own)
    header.scaling = header.format_1_scaling = Scaling.of([stored.slope], [stored.inter])
    if axes[3:4] == "C":
        header.notes.append(
            "its header does not call its fourth axis time, so that is bands; for frames give --axes TZYX"
        )
    if path.suffix.lower() != ".gz":
        header.windowed = Raw(path, stored.offset, image.shape, stored.dtype, "F")
    return header


def save(path: Path, planes: np.ndarray, classes: bool, stamp: Stamp, scene: Scene, original: Any) -> None:
    """`planes` is (classes or 1, t, z, y, x). `original` is the input's header."""
    header = original.copy()
    header.extensions.clear()
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", stamp.text.encode()))
    header.set_intent("none" if classes else "label")
    header.set_data_dtype(planes.dtype)
    header["cal_min"] = header["cal_max"] = 0
    axes = scene.axes.replace("C", "")
    shape = [n for n, axis in zip(scene.array.shape, scene.axes, strict=True) if axis != "C"]
    order = ["CTZYX".index(axis) for axis in dict.fromkeys(axes + "TZC")]
    if classes:  # after all three of space, and after time if there is any
        shape = [*(*shape, 1)[:3], *(n for n in shape[3:] if n > 1), len(planes)]
        timed = scene.frames > 1
        if not (timed and _is_time(original)):
            header.set_xyzt_units(header.get_xyzt_units()[0], "sec" if timed else "unknown")
            header["pixdim"][4] = 1
    kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    with path.open("wb") as file, igzip.IGzipFile("", "wb", 1, file, mtime=0) as packed:
        kind(planes.transpose(order).reshape(shape), None, header).to_stream(packed)
