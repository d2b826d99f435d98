"""The .segmodel format: a zip of model.json and .npy arrays. It holds no code. docs/modelfiles.md describes it."""

import io
import json
import zipfile
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from segtool import __version__
from segtool.errors import SegtoolError
from segtool.image.scene import Patch
from segtool.io.atomic import drafts, json_text
from segtool.io.model_migrations import from_format_1, from_format_2
from segtool.io.model_schema import ModelRecord, from_record, require, to_record
from segtool.io.stamp import Stamp
from segtool.models.model import Model

FORMAT = 3
MANIFEST = "model.json"
MAX_BYTES = 2**31


def _store_array(archive: zipfile.ZipFile, array: np.ndarray) -> dict[str, str]:
    name, stream = f"{len(archive.namelist())}.npy", io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    archive.writestr(zipfile.ZipInfo(name), stream.getvalue(), zipfile.ZIP_DEFLATED, 1)
    return {"array": name}


def _load_array(archive: zipfile.ZipFile, entry: dict[str, Any]) -> Any:
    if entry.keys() != {"array"}:
        return entry
    return np.load(io.BytesIO(archive.read(entry["array"])), allow_pickle=False)


def save_model(path: Path, model: Model, stamp: Stamp | None = None) -> None:
    with drafts() as pending, zipfile.ZipFile(pending.of(path), "w") as archive:
        manifest = {
            "format": FORMAT,
            "version": __version__,
            "stamp": stamp and stamp._asdict(),
            "model": msgspec.to_builtins(to_record(model), enc_hook=partial(_store_array, archive)),
        }
        archive.writestr(zipfile.ZipInfo(MANIFEST), json_text(manifest), zipfile.ZIP_DEFLATED)


def _check_parts_agree(model: Model) -> None:
    """The kernels trust their arrays, so every size and index is checked before one runs."""
    count, bands = len(model.classes), model.features.bands
    require(model.likelihood.fits(model.features.dimensions, count), "its class model does not fit its features")
    require(not model.reference or model.reference.fits(bands.count, count), "its reference does not fit its classes")
    values = np.linspace(bands.low, bands.high, 4).T.reshape(-1, 1, 2, 2)
    with np.errstate(all="ignore"):
        evidence = model.evidence(Patch(values, np.ones((1, 2, 2), bool)))[0]
    require(np.isfinite(evidence).all(), "its likelihoods are not finite")


@lru_cache(1)
def _load(path: Path, _version: int) -> Model:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise SegtoolError(f"{path}: it unpacks to more than the {MAX_BYTES >> 30} GiB that a model may be")
        text = archive.read(MANIFEST)
        if (version := json.loads(text)["format"]) > FORMAT:
            raise SegtoolError(f"{path}: made by a newer segtool, in format version {version}; upgrade to use it")
        stored = json.loads(text, object_hook=partial(_load_array, archive))["model"]
    try:
        for migrate in (from_format_1, from_format_2)[max(version, 1) - 1 :]:
            stored = migrate(stored)
        model = from_record(msgspec.convert(stored, ModelRecord))
        _check_parts_agree(model)
    except (msgspec.ValidationError, ValueError) as error:
        raise SegtoolError(f"{path}: damaged ({str(error)[:160]}); make it again with `segtool train`") from None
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
