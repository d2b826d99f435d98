"""DICOM files and series, through pydicom."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from segtool.errors import SegtoolError
from segtool.image.scene import Scaling
from segtool.io.header import Geometry, Header
from segtool.io.lazy import Whole
from segtool.io.stack import stacked

UNEVEN = 0.2  # the share by which gaps between slices may differ


def _tags(path: Path) -> Any:
    return pydicom.dcmread(path, stop_before_pixels=True)


def _of_frames(tags: Any, group: str) -> list[Any]:
    """An enhanced file says these things of all its frames or of each; an older one, at the top."""
    holders = (*tags.get("SharedFunctionalGroupsSequence", ()), *tags.get("PerFrameFunctionalGroupsSequence", ()))
    return [holder[group][0] for holder in holders if group in holder] or [tags]


def _heights(tags: Any) -> list[float]:
    """How far along the normal each of its frames lies. Empty if it does not say."""
    axes = _of_frames(tags, "PlaneOrientationSequence")[0].get("ImageOrientationPatient")
    places = [each.get("ImagePositionPatient") for each in _of_frames(tags, "PlanePositionSequence")]
    if not axes or not all(places):
        return []
    normal = np.cross(*np.array(axes, float).reshape(2, 3))
    return np.round(np.array(places, float) @ normal, 3).tolist()


def _geometry(tags: Any) -> Geometry:
    measures, heights = _of_frames(tags, "PixelMeasuresSequence")[0], np.unique(_heights(tags))
    if not (spacing := measures.get("PixelSpacing") or tags.get("ImagerPixelSpacing")):
        return Geometry()
    said = measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or spacing[1]
    depth = np.median(np.diff(heights)) if len(heights) > 1 else said
    return Geometry((abs(float(depth)), *map(float, spacing)), "mm")


def _decode(path: Path) -> np.ndarray:
    pixels = pydicom.pixels.pixel_array(path)
    tags = _tags(path)
    return pydicom.pixels.apply_color_lut(pixels, tags).astype("u2") if _is_paletted(tags) else pixels


def _is_paletted(tags: Any) -> bool:
    return bool(tags.PhotometricInterpretation == "PALETTE COLOR")


def _scaling(tags: Any) -> Scaling | None:
    own = _of_frames(tags, "PixelValueTransformationSequence")
    pairs = {(float(each.get("RescaleSlope") or 1), float(each.get("RescaleIntercept") or 0)) for each in own}
    if len(pairs) > 1:
        raise SegtoolError("each of its frames has its own scale; convert it to NIfTI, for instance with dcm2niix")
    return Scaling.of(*zip(*pairs, strict=True))


def read_header(path: Path, indices: bool, series: int) -> Header:
    tags = _tags(path)
    if "Rows" not in tags:
        raise SegtoolError("this DICOM file holds no image; move it out of the folder")
    frames, bands = int(tags.get("NumberOfFrames") or 1), 3 if _is_paletted(tags) else tags.SamplesPerPixel
    heights = _heights(tags)
    if 1 < len(set(heights)) < frames:
        raise SegtoolError(
            "its frames mix slices with times or echoes; convert it to NIfTI, for instance with dcm2niix"
        )
    deep = len(set(heights)) > 1 or "SpacingBetweenSlices" in tags or "GridFrameOffsetVector" in tags
    lengths = {"Z" if deep else "T": frames, "Y": tags.Rows, "X": tags.Columns, "C": bands}
    axes = "".join(axis for axis, n in lengths.items() if n > 1 or axis in "YX")
    dtype = np.dtype("u2") if _is_paletted(tags) else pydicom.pixels.utils.pixel_dtype(tags)
    header = Header("DICOM", Whole(partial(_decode, path), tuple(map(lengths.__getitem__, axes)), dtype), axes)
    header.geometry, header.scaling, header.colour = _geometry(tags), _scaling(tags), bands == 3
    return header


def series_in(files: Sequence[Path]) -> list[list[Path]]:
    """The files of each series in order of position. One that has no position, or will not open, stands alone."""
    found: dict[Any, list[tuple[Any, Path]]] = defaultdict(list)
    for file in files:
        try:
            tags = _tags(file)
            (height,), axes = _heights(tags), np.round(np.array(tags.ImageOrientationPatient, float), 2).tolist()
            series = (int(tags.get("SeriesNumber") or 0), tags.SeriesInstanceUID, tags.Rows, tags.Columns, *axes)
            found[series].append(((height, int(tags.get("InstanceNumber") or 0)), file))
        except Exception:  # it will say why when it is read
            found[(-1, str(file))].append(((), file))
    return [[file for _, file in sorted(found[series])] for series in sorted(found)]


def series_of(files: Sequence[Path], headers: Sequence[Header]) -> Header:
    """Positions that recur are frames, or bands if they are echoes."""
    tags = list(map(_tags, files))
    heights, counts = np.unique([_heights(each)[0] for each in tags], return_counts=True)
    gaps, repeats = np.diff(heights), int(counts[0])
    if np.ptp(counts) or (len(gaps) and np.ptp(gaps) > UNEVEN * gaps.min()):
        raise SegtoolError("the slices of its series are unevenly spaced; restore any that are missing, or resample it")
    labels = [file.name for file in files]
    volumes = [stacked(headers[at::repeats], "Z", labels[at::repeats]) for at in range(repeats)]
    echoes = len({each.get("EchoNumbers") for each in tags[:repeats]}) == repeats
    header = stacked(
        volumes, "C" if echoes else "T", [f"echo {n + 1}" if echoes else labels[n] for n in range(repeats)]
    )
    if header.geometry.size and len(gaps):
        header.geometry = replace(header.geometry, size=(float(gaps.mean()), *header.geometry.size[1:]))
    return header
