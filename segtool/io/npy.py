"""NumPy's own format."""

from functools import partial
from pathlib import Path

import numpy as np

from segtool.io.header import Header
from segtool.io.lazy import Raw, Whole


def read_header(path: Path, indices: bool, series: int) -> Header:
    mapped = np.load(path, mmap_mode="r", allow_pickle=False)
    raw = Raw(path, mapped.offset, mapped.shape, mapped.dtype, "F" if np.isfortran(mapped) else "C")
    return Header("NumPy", Whole(partial(np.load, path, allow_pickle=False), mapped.shape, mapped.dtype), None, raw)
