"""The .segmodel format: a zip of model.json and .npy arrays. It holds no code. docs/files.md describes it."""

import io
import json
import zipfile
from dataclasses import fields, is_dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from segtool import __version__
from segtool.errors import SegtoolError
from segtool.features.bands import Bands
from segtool.features.extract import Features
from segtool.features.texture import Bank
from segtool.image.classes import Class
from segtool.image.scene import MAX_BANDS, Patch
from segtool.io.atomic import drafts, json_text
from segtool.io.stamp import Stamp
from segtool.models.classifiers import Forest, Logistic
from segtool.models.gaussian import Gaussians
from segtool.models.histograms import Histograms, Vocabulary
from segtool.models.mixture import Mixtures
from segtool.models.model import Model
from segtool.settings.fitting import FEATURES
from segtool.settings.values import MAX_CLASSES, MAX_ID

FORMAT = 1
MANIFEST = "model.json"
MAX_BYTES = 2**31
# These names, and the fields of their classes, are the format: a change to either needs a new FORMAT and a migration.
PARTS: dict[str, Any] = {
    "model": Model,
    "class": Class,
    "features": Features,
    "bands": Bands,
    "bank": Bank,
    "gaussians": Gaussians,
    "mixtures": Mixtures,
    "logistic": Logistic,
    "forest": Forest,
    "histograms": Histograms,
    "vocabulary": Vocabulary,
}


def _encode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, np.ndarray):
        name, stream = f"{len(archive.namelist())}.npy", io.BytesIO()
        np.save(stream, value, allow_pickle=False)
        archive.writestr(zipfile.ZipInfo(name), stream.getvalue(), zipfile.ZIP_DEFLATED, 1)
        return {"array": name}
    if is_dataclass(value):
        part = next(name for name, kind in PARTS.items() if kind is type(value))
        return {"part": part} | {entry.name: _encode(getattr(value, entry.name), archive) for entry in fields(value)}
    return [_encode(item, archive) for item in value] if isinstance(value, list | tuple) else value


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, dict) and "array" in value:
        return np.load(io.BytesIO(archive.read(value["array"])), allow_pickle=False)
    if isinstance(value, dict):
        return PARTS[value["part"]](**{key: _decode(item, archive) for key, item in value.items() if key != "part"})
    return [_decode(item, archive) for item in value] if isinstance(value, list) else value


def save_model(path: Path, model: Model, stamp: Stamp | None = None) -> None:
    with drafts() as pending, zipfile.ZipFile(pending.of(path), "w") as archive:
        manifest = {
            "format": FORMAT,
            "version": __version__,
            "stamp": stamp and stamp._asdict(),
            "model": _encode(model, archive),
        }
        archive.writestr(zipfile.ZipInfo(MANIFEST), json_text(manifest), zipfile.ZIP_DEFLATED)


def _is_sound(model: Model) -> bool:
    """The kernels trust their arrays, so every size and index is checked before one runs."""
    features, likelihood, ids = model.features, model.likelihood, [entry.id for entry in model.classes]
    count, bands = len(ids), features.bands.count
    if not (
        0 < count == len(set(ids)) <= MAX_CLASSES and 0 < min(ids) <= max(ids) <= MAX_ID and 0 < bands <= MAX_BANDS
    ):
        return False
    if not (set(features.kinds) <= set(FEATURES) and model.levels in range(1, 6) and model.temper > 0):
        return False
    bank = features.bank
    if not (
        bank.orientations in range(2, 17)
        and bank.scales in range(1, 6)
        and 0 < bank.window < 99
        and 0 < bank.zoom <= 512
    ):
        return False
    blank = Patch(np.zeros((bands, 1, 2, 2)), np.ones((1, 2, 2), bool))
    if not likelihood.fits(features.dimensions, count):
        return False
    evidence = model.evidence(blank)[0]
    return evidence.shape == (count, 1, 2, 2) and not np.isnan(evidence).any()


@lru_cache(1)
def _load(path: Path, _version: int) -> Model:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise SegtoolError(f"{path}: it unpacks to more than the {MAX_BYTES >> 30} GiB that a model may be")
        manifest = json.loads(archive.read(MANIFEST))
        if manifest["format"] > FORMAT:
            raise SegtoolError(
                f"{path}: made by a newer segtool, in format version {manifest['format']}; upgrade to use it"
            )
        model = _decode(manifest["model"], archive)
    model.features.kinds = tuple(model.features.kinds)
    model.band_names, model.stored_units = tuple(model.band_names), "stored_units" not in manifest["model"]
    if not _is_sound(model):
        raise ValueError
    return model


def load_model(path: Path) -> Model:
    try:
        return _load(path, path.stat().st_mtime_ns)
    except SegtoolError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise SegtoolError(f"{path}: {error.strerror}") from None
    except Exception:  # a damaged archive can fail in any part of decoding
        raise SegtoolError(f"{path}: damaged, or not a segtool model; make one with `segtool train`") from None
