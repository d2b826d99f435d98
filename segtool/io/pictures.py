"""PNG, JPEG, WebP, BMP, GIF and PNM, at full depth and the right way up."""

import logging
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
from PIL import Image

from segtool.errors import SegtoolError
from segtool.io import names
from segtool.io.header import Geometry, Header, upright, upright_shape
from segtool.io.lazy import Whole

FORMATS = ["PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP"]
ORIENTATION = 0x0112

Image.MAX_IMAGE_PIXELS = None  # io.read applies the limits, by memory
logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng remarks on every interlaced file
warnings.filterwarnings("ignore", module=r"PIL\.")  # damaged metadata beside sound pixels


def png_chunks(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's type and, but for pixels, its content. Pillow decodes the image to reach the later ones."""
    with path.open("rb") as file:
        file.seek(8)
        while len(head := file.read(8)) == 8:
            length, start = int.from_bytes(head[:4]), file.tell()
            yield head[4:], b"" if head[4:] in (b"IDAT", b"fdAT") else file.read(min(length, 2**20))
            file.seek(start + length + 4)


def _decode_deep(path: Path, image: Any) -> np.ndarray:
    """16-bit colour, which imageio would cut to 8 bits."""
    if image.format == "PPM":
        text = path.read_bytes()[image.tile[0].offset :]
        plain = image.tile[0].codec_name == "ppm_plain"
        return (
            np.array(text.split(), np.uint16) if plain else np.frombuffer(text, ">u2", 3 * image.width * image.height)
        )
    import imagecodecs

    return imagecodecs.png_decode(path.read_bytes())


def _decode(path: Path, mode: str, deep: bool, shape: tuple[int, ...], orientation: int) -> np.ndarray:
    if deep:
        with Image.open(path, formats=FORMATS) as image:
            pixels = _decode_deep(path, image)
    else:
        frames: Any = ... if shape[0] > 1 else 0
        with path.open("rb") as file:  # given a name, imageio would look in it for a URL or an archive
            pixels = iio.imread(file, plugin="pillow", index=frames, mode=mode, writeable_output=False)
    return upright(pixels.reshape(shape), orientation, 1)


def _palette(image: Any) -> np.ndarray:
    strip = Image.frombytes("P", (256, 1), bytes(range(256)))
    strip.putpalette(image.palette)
    strip.info = image.info
    return np.asarray(strip.convert("RGBA"))[0]


def _layout(image: Any, chunks: dict[bytes, bytes], indices: bool) -> tuple[str, bool, int, bool]:
    """The mode to decode to; whether Pillow would lose depth; the bands; and whether the last is opacity."""
    transparent = image.has_transparency_data
    if image.format == "PNG" and chunks[b"IHDR"][8] == 16 and (image.mode != "I;16" or transparent):
        return "", True, {0: 1, 2: 3, 4: 1, 6: 3}[chunks[b"IHDR"][9]] + transparent, transparent
    deep_ppm = (
        image.format == "PPM"
        and image.mode == "RGB"
        and image.tile[0].codec_name != "raw"
        and image.tile[0].args[-1] > 255
    )
    if deep_ppm:
        return "", True, len(image.mode), transparent
    # A GIF always has a palette, and packs greys into it in any order.
    if (
        indices
        and image.format == "GIF"
        and image.mode == "P"
        and not transparent
        and not np.ptp(_palette(image)[:, :3], axis=1).any()
    ):
        return "L", False, 1, False
    if (indices and image.mode == "P") or (image.mode in ("1", "L", "I", "I;16", "F") and not transparent):
        return image.mode, False, 1, False
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * transparent
    return mode, False, len(mode), transparent


def _is_lossy_webp(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(12)
        while len(head := file.read(8)) == 8 and head[:4] not in (b"VP8 ", b"VP8L"):
            file.seek((int.from_bytes(head[4:], "little") + 1) // 2 * 2, 1)
    return head[:4] == b"VP8 "


def _plain_header(path: Path, indices: bool) -> Header:
    try:
        image: Any = Image.open(path, formats=FORMATS)
    except Image.UnidentifiedImageError:
        raise SegtoolError("not an image of a known kind, or damaged; check the file") from None
    with image:
        chunks = dict(png_chunks(path)) if image.format == "PNG" else {}
        exif = Image.Exif() if chunks else image.getexif()
        if b"eXIf" in chunks:
            exif.load(chunks[b"eXIf"])
        orientation = exif.get(ORIENTATION, 1)
        # A phone's JPEG may hold a depth map or a preview as a further frame.
        frames = getattr(image, "n_frames", 1) if image.format in ("GIF", "PNG", "WEBP") else 1
        mode, deep, bands, alpha = _layout(image, chunks, indices and frames == 1)
        stored = (frames, image.height, image.width, bands)
        kept = [i for i, n in enumerate(stored) if n > 1 or i in (1, 2)]
        shape = tuple(upright_shape(stored, orientation, 1)[i] for i in kept)
        dtype = np.dtype("u2" if deep else {"1": "?", "I": "i4", "I;16": "u2", "F": "f4"}.get(mode, "u1"))
        array = Whole(partial(_decode, path, mode, deep, stored, orientation), shape, dtype)
        header = Header(image.format, array, "".join("TYXC"[i] for i in kept), alpha=alpha)
        header.palette = _palette(image) if mode == "P" else None
        header.colour = bands >= 3
        header.lossy = image.format in ("JPEG", "MPO") or (image.format == "WEBP" and _is_lossy_webp(path))
        dpi = tuple(map(float, image.info.get("dpi", (0, 0))))
        header.geometry = Geometry(dpi=upright_shape(dpi, orientation, 0) if min(dpi) > 0 else None)  # type: ignore[arg-type]
        if orientation in range(2, 9):
            header.notes.append(f"turned upright by its EXIF orientation, {orientation}")
    return header


def read_header(path: Path, indices: bool, series: int) -> Header:
    """With sidecars that place it or leave pixels out, a picture is what GDAL makes of it, and GDAL ignores EXIF."""
    header = _plain_header(path, indices)
    if not names.sidecars(path, *names.READ_BY_GDAL) or "T" in (header.axes or ""):
        return header
    from segtool.io import gdal

    mapped = gdal.read_header(path)
    if not (mapped.geometry.georeferenced or mapped.nodata or mapped.scaling or mapped.mask is not None):
        return header
    mapped.lossy, mapped.notes = header.lossy, ["read as a GIS does, without its EXIF turn"] * bool(header.notes)
    return mapped
