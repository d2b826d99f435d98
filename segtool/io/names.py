"""File names: which are images, and what their results are called. Nothing here needs a numerical library."""

import unicodedata
from pathlib import Path

PICTURES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".j2k", ".jpx", ".jpf", ".webp", ".bmp", ".gif"}
PNM = {".pnm", ".pbm", ".pgm", ".ppm"}
TIFFS = {".tif", ".tiff", ".btf", ".tf8"}
ARRAYS = {".npy", ".nii", ".nii.gz", ".zarr"}

LABELS = ("labels.png", "labels.tif", "labels.nii.gz")
PROBS, OVERLAY, REPORT, FAILED = "probs.tif", "overlay.png", "report.json", "failed.json"
RESULTS = (*LABELS, PROBS, OVERLAY, REPORT, FAILED)
COLLECTION = "collection.json"


def extension(path: Path) -> str:
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def stem(path: Path) -> Path:
    return path.with_name(path.name[: len(path.name) - len(extension(path))])


def is_image(path: Path) -> bool:
    return extension(path) in PICTURES | PNM | TIFFS | ARRAYS


def is_zarr(path: Path) -> bool:
    return any((path / marker).is_file() for marker in ("zarr.json", ".zarray", ".zgroup"))


def fold(name: object) -> str:
    """A name as people compare them: whatever its letter case, or the way its accents were composed."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def result_path(base: Path, ending: str) -> Path:
    return base.with_name(f"{base.name}.{ending}")
