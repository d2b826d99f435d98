"""File names: which are images, and which are their sidecars. Nothing here needs a numerical library."""

import unicodedata
from pathlib import Path

PICTURES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".j2k", ".jpx", ".jpf", ".webp", ".bmp", ".gif"}
PNM = {".pnm", ".pbm", ".pgm", ".ppm"}
TIFFS = {".tif", ".tiff", ".btf", ".tf8"}
ARRAYS = {".npy", ".nii", ".nii.gz", ".zarr"}


def extension(path: Path) -> str:
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def stem(path: Path) -> Path:
    return path.with_name(path.name[: len(path.name) - len(extension(path))])


def is_image(path: Path) -> bool:
    return extension(path) in PICTURES | PNM | TIFFS | ARRAYS


def sidecars(path: Path, *kinds: str) -> list[Path]:
    """The files beside an image that GIS programs read with it, of the given kinds or of all."""
    world = (f"{path.suffix[:2]}{path.suffix[-1:]}w", f"{path.suffix}w", ".wld")
    endings = {"aux": [f"{path.suffix}.aux.xml"], "mask": [f"{path.suffix}.msk"], "system": [".prj", ".PRJ"]}
    endings["world"] = [case(ending) for ending in world for case in (str.lower, str.upper)]
    beside = (path.with_name(path.stem + ending) for kind in kinds or endings for ending in endings[kind])
    return [file for file in beside if path.suffix and file.is_file()]


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in ("zarr.json", ".zarray", ".zgroup"))


def fold(name: object) -> str:
    """A name as people compare them: whatever its letter case, or the way its accents were composed."""
    return unicodedata.normalize("NFC", str(name)).casefold()
