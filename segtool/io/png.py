"""RGB PNG files written strip by strip. Pillow and libpng need the whole picture, and take several times as long."""

import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np

SIGNATURE = b"\x89PNG\r\n\x1a\n"
SUB = 1  # the filter that stores each pixel's difference from its left neighbour


def scanlines(pixels: np.ndarray) -> np.ndarray:
    """(y, x, 3) bytes, filtered."""
    rows = pixels.reshape(len(pixels), -1)
    lines = np.empty((len(rows), rows.shape[1] + 1), np.uint8)
    lines[:, 0], lines[:, 1:4] = SUB, rows[:, :3]
    np.subtract(rows[:, 3:], rows[:, :-3], out=lines[:, 4:])
    return lines


def save_rgb(path: Path, shape: tuple[int, ...], strips: Iterable[np.ndarray], software: str) -> None:
    """`strips` are from `scanlines`, top first."""
    from isal import isal_zlib

    with path.open("wb") as file:

        def chunk(kind: bytes, body: bytes) -> None:
            check = isal_zlib.crc32(body, isal_zlib.crc32(kind))
            file.writelines([struct.pack(">I", len(body)), kind, body, struct.pack(">I", check)])

        file.write(SIGNATURE)
        chunk(b"IHDR", struct.pack(">IIBBBBB", shape[1], shape[0], 8, 2, 0, 0, 0))
        chunk(b"tEXt", b"Software\0" + software.encode())
        packer = isal_zlib.compressobj(1)
        for strip in strips:
            if packed := packer.compress(strip.data):
                chunk(b"IDAT", packed)
        chunk(b"IDAT", packer.flush())
        chunk(b"IEND", b"")
