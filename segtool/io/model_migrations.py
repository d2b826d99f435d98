"""Older formats of model.json, as the current one."""

from typing import Any

import numpy as np


def _natural_tone(bands: dict[str, Any]) -> str:
    return "spectral" if len(bands["used"]) > 8 else "colour" if len(bands["used"]) == 3 else "raw"


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key != "part"}


def _features(old: dict[str, Any]) -> dict[str, Any]:
    fitted = {
        "contrast": {"type": "contrast", "knee": old["knee"]},
        "spectral": {"type": "spectral", "components": old["spectrum"]},
        "texture": {"type": "texture"} | _fields(old["bank"]),
    }
    around = [kind for kind in ("texture", "context") if kind in old["kinds"]]
    tones = [kind for kind in old["kinds"] if kind not in around] or [_natural_tone(old["bands"])]
    return {
        "bands": _fields(old["bands"]),
        "parts": {kind: fitted.get(kind, {"type": "plain"}) for kind in tones + around},
        "usual_edge": old["usual_edge"],
        "reduction": 2 if old["kinds"] == ["texture"] else 1,
        "projection": old["projection"],
    }


def _likelihood(old: dict[str, Any]) -> dict[str, Any]:
    new = {"type": old["part"]} | _fields(old)
    if "components" in old:
        new["components"] = _likelihood(old["components"])
    if "vocabularies" in old:
        new["vocabularies"] = list(map(_fields, old["vocabularies"]))
    return new


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """It keeps the tempering, levels and smoothing that it had, and its units; it gets no light field."""
    return {
        "features": _features(old["features"]),
        "likelihood": _likelihood(old["likelihood"]),
        "classes": list(map(_fields, old["classes"])),
        "temper": old["temper"],
        "levels": old["levels"],
        "reduction": 1,
        "edge_cue": "gradient" if old["edge_aware"] else "none",
        "log_shares": np.empty(0, np.float32),
        "calibration": {"pixelwise": old.get("dissent", 0), "temperature": 1},
        "edge_blur": 0,
        "light": "none",
        "reference": None,
        "discovered": old.get("discovered", False),
        "band_names": [],
        "stored_units": True,
    }


def from_format_2(old: dict[str, Any]) -> dict[str, Any]:
    """Its `auto` light found only what was plainly uneven."""
    return old | {"light": "strong"} if old.get("light") == "auto" else old
