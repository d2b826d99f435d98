"""Image segmentation with Bayesian spatial models. The functions load on first use, to keep --help instant."""

from typing import TYPE_CHECKING, Any

from segtool.errors import SegtoolError

__version__ = "0.2.0"
__all__ = ["SegtoolError", "dp_mrf", "hdp", "load_model", "save_model", "train", "wavelet_em"]

if TYPE_CHECKING:
    from segtool.api import dp_mrf, hdp, load_model, save_model, train, wavelet_em


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'segtool' has no attribute '{name}'")
    from segtool import api

    return getattr(api, name)
