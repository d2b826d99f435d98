"""Arrays whose pixels stay on disk until they are sliced. They pickle as their recipe, not their pixels."""

import itertools
import math
import threading
import uuid
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from segtool.errors import SegtoolError
from segtool.image.tiles import Window

MAPPED_BYTES = 2**24
LINGERING_BYTES = 2**21
_lingering: deque[np.ndarray] = deque(maxlen=8)  # training goes through its few images many times


def guarded(read: Callable[..., Any], *arguments: Any, kind: str = "image file") -> Any:
    """Decoders raise nearly anything on a damaged file."""
    try:
        return read(*arguments)
    except SegtoolError, MemoryError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:160] or type(error).__name__
        raise SegtoolError(f"cannot be read ({cause}); check that it is a whole {kind}") from None


@dataclass
class Whole:
    """An image that can only be decoded all at once."""

    decode: Callable[[], np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype

    def __post_init__(self) -> None:
        self._pixels: np.ndarray | None = None
        self._released: Callable[[], np.ndarray | None] = lambda: None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Whole, (self.decode, self.shape, self.dtype)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        with self._lock:
            if self._pixels is None:
                self._pixels = self._released()
            if self._pixels is None:
                self._pixels = guarded(lambda: self.decode().reshape(self.shape))
            return self._pixels[index]

    def release(self) -> None:
        with self._lock:
            if self._pixels is not None and self._pixels.nbytes <= LINGERING_BYTES:
                _lingering.append(self._pixels)
                self._released = weakref.ref(self._pixels)
            self._pixels = None


@dataclass
class Raw:
    """Uncompressed pixels. Each window maps the file anew, so pages already read do not stay resident."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Any = "C"

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        return guarded(self._copied, index)

    def _mapped(self, index: tuple[slice, ...]) -> np.ndarray:
        return np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)[index]

    def _copied(self, index: tuple[slice, ...]) -> np.ndarray:
        """A slab at a time, since the system maps whole stretches of the file around each row."""
        view = self._mapped(index)
        window, axis = np.empty_like(view, subok=False), int(np.argmax(view.strides * (np.array(view.shape) > 1)))
        step = max(MAPPED_BYTES // view.strides[axis], 1)
        for start in range(0, view.shape[axis], step):
            slab = (slice(None),) * axis + (slice(start, start + step),)
            window[slab] = self._mapped(index)[slab]
        return window


_chunks: OrderedDict[tuple[str, tuple[int, ...]], np.ndarray] = OrderedDict()
_chunks_lock = threading.Lock()


@dataclass
class Chunked:
    """Separately compressed chunks. Recent ones are kept, because halos and strips span several windows."""

    decode: Callable[[tuple[int, ...]], np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype
    chunk: tuple[int, ...]
    cache_bytes: int = 2**28
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunk) * self.dtype.itemsize

    def _chunk(self, place: tuple[int, ...]) -> np.ndarray:
        with _chunks_lock:
            pixels = _chunks.pop((self.token, place), None)
            if pixels is not None:
                _chunks[self.token, place] = pixels
                return pixels
        pixels = guarded(self.decode, place)
        with _chunks_lock:
            _chunks[self.token, place] = pixels
            while len(_chunks) > max(self.cache_bytes // self.chunk_bytes, 1):
                _chunks.popitem(last=False)
        return pixels

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        spans = [span.indices(n)[:2] for span, n in zip(index, self.shape, strict=True)]
        window = np.empty([stop - start for start, stop in spans], self.dtype)
        overlaps = [
            [
                (at // side, slice(max(a - at, 0), min(b - at, side)), slice(max(at - a, 0), min(at + side, b) - a))
                for at in range(a - a % side, b, side)
            ]
            for (a, b), side in zip(spans, self.chunk, strict=True)
        ]
        for overlap in itertools.product(*overlaps):
            place, inside, target = zip(*overlap, strict=True)
            window[target] = self._chunk(place)[inside]
        return window

    def release(self) -> None:
        with _chunks_lock:
            for key in [key for key in _chunks if key[0] == self.token]:
                del _chunks[key]


@dataclass
class Computed:
    """An array that is worked out from others, a (bands, z, y, x) window at a time."""

    read: Callable[[Window], np.ndarray]
    grid: tuple[int, ...]
    bands: int
    dtype: np.dtype
    sources: Sequence[Any] = ()
    order: str = "TCZYX"

    def __post_init__(self) -> None:
        lengths = dict(zip("TCZYX", (self.grid[0], self.bands, *self.grid[1:]), strict=True))
        self.axes = "".join(axis for axis in self.order if lengths[axis] > 1 or axis in "YX")
        self.shape = tuple(lengths[axis] for axis in self.axes)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        spans = dict.fromkeys("TCZYX", (0, 1))
        spans |= {axis: span.indices(n)[:2] for axis, span, n in zip(self.axes, index, self.shape, strict=True)}
        start, stop = zip(*(spans[axis] for axis in "ZYX"), strict=True)
        frames = [self.read(Window(frame, start, stop))[slice(*spans["C"])] for frame in range(*spans["T"])]
        pixels = np.stack(frames) if len(frames) > 1 else frames[0][None]
        pixels = pixels.transpose(["TCZYX".index(axis) for axis in self.order])
        return pixels.reshape([spans[axis][1] - spans[axis][0] for axis in self.axes])

    def release(self) -> None:
        for source in self.sources:
            source.release()

    def _all(self) -> np.ndarray:
        try:
            return everything(self)
        finally:
            self.release()

    def whole(self) -> Whole:
        return Whole(self._all, self.shape, self.dtype)


def everything(array: Any) -> np.ndarray:
    return array[(slice(None),) * len(array.shape)]


def limit_cache(array: Any, most: int) -> None:
    """In bytes, for an array and the scenes that it is computed from."""
    if isinstance(array, Chunked):
        array.cache_bytes = min(array.cache_bytes, most)
    for source in getattr(array, "sources", ()):
        limit_cache(source.array, most)
