"""PNG files written strip by strip. Pillow and libpng need the whole picture, and take several times as long."""

import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, PALETTED = 0, 2, 3
SUB, UP = 1, 2  # the filters that store each byte's difference from the pixel to its left, and from the one above
METRES_AN_INCH = 0.0254


def scanlines(pixels: np.ndarray) -> np.ndarray:
    """(y, x, 3) bytes, filtered."""
    rows = pixels.reshape(len(pixels), -1)
    lines = np.empty((len(rows), rows.shape[1] + 1), np.uint8)
    lines[:, 0], lines[:, 1:4] = SUB, rows[:, :3]
    np.subtract(rows[:, 3:], rows[:, :-3], out=lines[:, 4:])
    return lines


def _save(
    path: Path,
    shape: tuple[int, ...],
    form: tuple[int, int],
    strips: Iterable[np.ndarray],
    software: str,
    chunks: Mapping[bytes, bytes],
) -> None:
    """`form` is the bit depth and the colour type."""
    from isal import isal_zlib

    with path.open("wb") as file:

        def chunk(kind: bytes, body: bytes) -> None:
            check = isal_zlib.crc32(body, isal_zlib.crc32(kind))
            file.writelines([struct.pack(">I", len(body)), kind, body, struct.pack(">I", check)])

        file.write(SIGNATURE)
        chunk(b"IHDR", struct.pack(">IIBBBBB", shape[1], shape[0], *form, 0, 0, 0))
        for kind, body in {**chunks, b"tEXt": b"Software\0" + software.encode()}.items():
            chunk(kind, body)
        packer = isal_zlib.compressobj(1)
        for strip in strips:
            if packed := packer.compress(strip.data):
                chunk(b"IDAT", packed)
        chunk(b"IDAT", packer.flush())
        chunk(b"IEND", b"")


def save_rgb(path: Path, shape: tuple[int, ...], strips: Iterable[np.ndarray], software: str) -> None:
    """`strips` are from `scanlines`, top first."""
    _save(path, shape, (8, RGB), strips, software, {})


def save_ids(
    path: Path, ids: np.ndarray, software: str, palette: np.ndarray | None, dpi: tuple[float, ...] | None
) -> None:
    """A (y, x) map of 8 or 16 bits. Only the first can have a palette."""
    rows = np.ascontiguousarray(ids, ids.dtype.newbyteorder(">")).view(np.uint8)
    lines, chunks = np.empty((len(rows), rows.shape[1] + 1), np.uint8), {}
    lines[:, 0], lines[0, 1:] = UP, rows[0]
    np.subtract(rows[1:], rows[:-1], out=lines[1:, 1:])
    if palette is not None and ids.itemsize == 1:
        chunks[b"PLTE"] = palette[:256].tobytes()
    if dpi:
        chunks[b"pHYs"] = struct.pack(">IIB", *(round(dots / METRES_AN_INCH) for dots in dpi), 1)
    _save(path, ids.shape, (8 * ids.itemsize, PALETTED if b"PLTE" in chunks else GREY), [lines], software, chunks)
