"""Class outlines over a contrast-stretched view: a picture, a reduced preview, or three slices of a volume."""

import numpy as np

from segtool.image.scene import Scene
from segtool.methods.result import Block

LONGEST_SIDE = 4096
PREVIEW_SIDE = 2048
TINT = 0.2


class Overlay:
    def __init__(self, scene: Scene, streamed: bool, rows_go_up: bool = False) -> None:
        self.row_order = -1 if rows_go_up else 1
        self.extent, self.spacing, self.frame = scene.extent, scene.spacing, scene.frames // 2
        self.step = -(-max(scene.extent) // (PREVIEW_SIDE if streamed else LONGEST_SIDE))
        # Each panel cuts the middle of one axis, and holds a view and labels.
        self.cuts = (0, 1, 2) if scene.extent[0] > 1 else (0,)
        self.panels: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def take(self, block: Block) -> None:
        window, step = block.window, self.step
        for cut in self.cuts:
            middle = self.extent[cut] // 2
            if block.view is None or window.frame != self.frame or not window.start[cut] <= middle < window.stop[cut]:
                continue
            kept = [axis for axis in range(3) if axis != cut]
            if cut not in self.panels:
                size = [-(-self.extent[axis] // step) for axis in kept]
                self.panels[cut] = (
                    np.zeros((len(block.view), *size), block.view.dtype),
                    np.zeros(size, block.labels.dtype),
                )
            source = tuple(
                middle - at if axis == cut else slice(-at % step, None, step) for axis, at in enumerate(window.start)
            )
            target = tuple(slice(-(-window.start[axis] // step), -(-window.stop[axis] // step)) for axis in kept)
            self.panels[cut][0][:, *target], self.panels[cut][1][target] = block.view[:, *source], block.labels[source]

    def draw(self, palette: np.ndarray) -> np.ndarray:
        """(y, x, 3) bytes. `palette` is the RGB of each id."""
        if len(self.cuts) == 1:
            return _outlined(*self.panels[0], palette)[:: self.row_order]
        # Slices are stretched to square pixels before they are outlined.
        sizes = np.array(self.extent) * self.spacing
        lengths = np.maximum(
            sizes * min(max(1 / min(self.spacing), 256 / sizes.max()), PREVIEW_SIDE / sizes.max()), 1
        ).astype(int)
        drawn = []
        for cut, (view, labels) in sorted(self.panels.items()):
            rows, columns = (np.arange(n) * m // n for n, m in zip(np.delete(lengths, cut), labels.shape, strict=True))
            drawn.append(
                _outlined(view[:, rows[:, None], columns], labels[rows[:, None], columns], palette)[:: self.row_order]
            )
        height = max(map(len, drawn))
        return np.concatenate([np.pad(part, ((0, height - len(part)), (0, 8), (0, 0))) for part in drawn], axis=1)[
            :, :-8
        ]


def _outlined(view: np.ndarray, labels: np.ndarray, palette: np.ndarray) -> np.ndarray:
    stride = int(np.sqrt(labels.size / 10_000)) + 1
    shown = np.sort(view[:, ::stride, ::stride][:, labels[::stride, ::stride] > 0].astype(float), axis=1)
    low, high = (
        shown[:, [shown.shape[1] // 500, -1 - shown.shape[1] // 500]].T if shown.size else np.zeros((2, len(view)))
    )
    spans = high - low
    if spans.max() < 3 * spans.min() and np.ptp(low) < spans.min():  # true colour keeps its balance
        low, high = np.full(len(view), low.min()), np.full(len(view), high.max())
    edge = np.zeros(labels.shape, bool)
    for mark, along in ((edge, labels), (edge.T, labels.T)):
        differ = along[1:] != along[:-1]
        mark[1:] |= differ
        mark[:-1] |= differ
    picture = np.empty((*labels.shape, 3), np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        for channel in range(3):
            if channel < len(view):
                gain = 255 * (1 - TINT) / (high[channel] - low[channel] or 1)
                scaled = np.subtract(view[channel], low[channel], dtype=float) * gain
                grey = np.clip(scaled, 0, 255 * (1 - TINT), out=scaled).astype(np.uint8) * (labels > 0)
            picture[..., channel] = grey + (palette[:, channel] * TINT).astype(np.uint8).take(labels)
    picture[edge] = palette[labels[edge]]
    return picture
