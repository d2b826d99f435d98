"""Errors whose message is meant for the user: the cause and the remedy, in a line or two."""


class SegtoolError(ValueError):
    """An input that cannot be segmented as asked."""


class UsageError(SegtoolError):
    """A wrong call or config, found before any work."""


class NoLabels(SegtoolError):
    """A partner that lies elsewhere than its image."""


def how_to_install(extra: str = "") -> str:
    """By path, since segtool is not on PyPI."""
    return f'in a clone of segtool, run: pip install ".{extra and f"[{extra}]"}"'


def explain(error: Exception) -> str:
    if isinstance(error, SegtoolError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory; lower --jobs or --memory, or save the image as a tiled TIFF"
    if isinstance(error, OSError):
        return f"cannot read or write a file ({error.strerror or error}); check the disk's space and permissions"
    return f"unexpected {type(error).__name__}: {' '.join(str(error).split())[:200]}; a fault in segtool"
