"""A pretrained timm network: finding its weights, and its features for one tile. torch is imported only here."""

import contextlib
import hashlib
import json
import threading
from collections import OrderedDict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from segtool.errors import UsageError, how_to_install

DEFAULT = "vit_small_patch14_dinov2.lvd142m"
WEIGHTS, CONFIG = "model.safetensors", "config.json"
COARSEST = 16  # pixels to a cell of the layer that is read
REMEMBERED_BYTES = 2**26


def _timm() -> Any:
    try:
        import safetensors  # noqa: F401
        import timm
    except ImportError:
        raise UsageError(f"pretrained features need timm and torch; {how_to_install('pretrained')}") from None
    return timm


def _reason(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:120]


def _from_folder(folder: Path) -> tuple[str, Path]:
    if missing := [name for name in (WEIGHTS, CONFIG) if not (folder / name).is_file()]:
        raise UsageError(f"{folder} has no {missing[0]}; a network's folder holds timm's {CONFIG} and {WEIGHTS}")
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        tag = config.get("pretrained_cfg", {}).get("tag")
        return config["architecture"] + (f".{tag}" if tag else ""), folder / WEIGHTS
    except ValueError, KeyError, TypeError, AttributeError:
        raise UsageError(f"{folder / CONFIG} names no timm architecture; use a folder saved from timm") from None


def _from_hub(name: str, repository: str, download: bool) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, WEIGHTS), str):
        return Path(cached)
    if not download:
        raise UsageError(f"the model needs the network {name}; give --network {name} to download it, or its folder")
    try:
        return Path(hf_hub_download(repository, WEIGHTS))
    except Exception as error:  # the client's errors vary with its version and its transport
        raise UsageError(
            f"could not download {repository} ({_reason(error)}); check the connection, or give --network FOLDER"
        ) from None


def _described(name: str) -> Any:
    """timm's own record of a model. Other sources, which could name code or a pickle, are never followed."""
    with contextlib.suppress(RuntimeError):  # an unknown tag
        if _timm().is_model(name) and (config := _timm().get_pretrained_cfg(name)):
            return config
    raise UsageError(f"{name[:80]!r} is neither a folder nor a timm model's name, such as {DEFAULT}")


class Network:
    def __init__(self, name: str, weights: Path) -> None:
        from safetensors.torch import load_file

        self.name, config = name, _described(name)
        with weights.open("rb") as stream:
            self.digest = hashlib.file_digest(stream, "sha256").hexdigest()
        self.mean, self.std = (np.array(each, np.float32)[:, None, None] for each in (config.mean, config.std))
        self.seen, self.lock = OrderedDict[bytes, np.ndarray](), threading.Lock()
        try:
            any_size = {"dynamic_img_size": True} if config.fixed_input_size else {}
            self.model = _timm().create_model(name, num_classes=0, **any_size).eval()
            if missing := self.model.load_state_dict(load_file(weights), strict=False).missing_keys:
                raise ValueError(f"{weights.name} lacks {missing[0]}")
            layers = [layer for layer in self.model.feature_info if layer["reduction"] <= COARSEST]
            self.stride = layers[-1]["reduction"]
            self.width = len(self._forward(np.zeros((3, 32, 32), np.float32), "cpu"))
        except Exception as error:  # each architecture has its own ways to refuse
            raise UsageError(f"cannot take features from {name} ({_reason(error)}); try {DEFAULT}") from None

    def _forward(self, colours: np.ndarray, device: str) -> np.ndarray:
        import torch

        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # files and blocks run in parallel, within --jobs
        try:
            with torch.inference_mode():
                size = [max(round(side / self.stride), 2) * self.stride for side in colours.shape[1:]]
                batch = torch.from_numpy((colours - self.mean) / self.std)[None].to(device)
                batch = torch.nn.functional.interpolate(batch, size, mode="bilinear")
                found = self.model.forward_intermediates(batch, norm=True, intermediates_only=True)
        finally:
            torch.set_num_threads(threads)
        cells = [layer for layer in found if layer.shape[-1] * COARSEST >= size[1]][-1][0]
        return torch.nn.functional.normalize(cells, dim=0).cpu().numpy().astype(np.float16)

    def cells(self, colours: np.ndarray) -> np.ndarray:
        """(width, rows, columns) unit vectors for (3, y, x) colours from 0 to 1. Recent answers are remembered."""
        import torch

        key = hashlib.sha256(str(colours.shape).encode() + colours.tobytes()).digest()
        with self.lock:
            if key in self.seen:
                self.seen.move_to_end(key)
                return self.seen[key]
            # Chosen late, since a process that has touched the GPU cannot be forked.
            device = "cuda" if torch.cuda.is_available() else "cpu"
            self.model.to(device)
        found = self._forward(colours, device)
        with self.lock:
            self.seen[key] = found
            while sum(each.nbytes for each in self.seen.values()) > REMEMBERED_BYTES:
                self.seen.popitem(last=False)
        return found


@lru_cache(2)
def _loaded(name: str, weights: Path, _version: int) -> Network:
    return Network(name, weights)


def _opened(name: str, weights: Path) -> Network:
    return _loaded(name, weights.absolute(), weights.stat().st_mtime_ns)


def open_network(source: str | None) -> Network:
    """The network that the user named, by a timm name or a folder; it is downloaded if need be."""
    _timm()
    if source and Path(source).expanduser().is_dir():
        return _opened(*_from_folder(Path(source).expanduser()))
    return named_network((source or DEFAULT).removeprefix("timm/"), download=True)


def named_network(name: str, download: bool) -> Network:
    config = _described(name)
    if not config.hf_hub_id:
        raise UsageError(f"timm publishes no weights for {name}; give --network FOLDER")
    return _opened(f"{config.architecture}.{config.tag}", _from_hub(name, config.hf_hub_id, download))
