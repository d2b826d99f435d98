"""Shapes and intensities of objects, summed window by window. The definitions are scikit-image's."""

import numpy as np

from segtool.image.tiles import Window
from segtool.objects.hulls import EMPTY, hull_pixels
from segtool.objects.pieces import Pieces
from segtool.objects.ruler import Ruler
from segtool.runtime.jit import helper, kernel

type Table = dict[str, np.ndarray]
MARGIN = 2  # pixels around a window on which its share of a perimeter depends
CROFTON = 2 / 3  # over all orientations, voxel faces overstate a smooth surface by half


@kernel
def _add_places(ids: np.ndarray, corner: np.ndarray, boxes: np.ndarray, sums: np.ndarray, ends: np.ndarray) -> None:
    """`boxes` holds each object's start, its height and its first row in `ends`. Places count from that start."""
    for i, j, k in np.ndindex(ids.shape):
        n = np.int64(ids[i, j, k]) - 1
        if n >= 0:
            z, y, x = i + corner[0] - boxes[n, 0], j + corner[1] - boxes[n, 1], k + corner[2] - boxes[n, 2]
            for column, term in enumerate((z, y, x, z * z, y * y, x * x, z * y, z * x, y * x)):
                sums[n, column] += term
            row = boxes[n, 4] + z * boxes[n, 3] + y
            ends[0, row], ends[1, row] = max(ends[0, row], -x), max(ends[1, row], x)


@helper
def _on_rim(ids: np.ndarray, y: int, x: int, own: int) -> bool:
    inner = ids[y - 1, x] == own and ids[y + 1, x] == own and ids[y, x - 1] == own and ids[y, x + 1] == own
    return ids[y, x] == own and not inner


@kernel
def _add_steps(ids: np.ndarray, steps: np.ndarray) -> None:
    """Benkrid and Crookes's perimeter, as diagonal, vertical and horizontal steps. `ids` is (y, x), with its margin."""
    for y in range(MARGIN, ids.shape[0] - MARGIN):
        for x in range(MARGIN, ids.shape[1] - MARGIN):
            own = ids[y, x]
            if own and _on_rim(ids, y, x, own):
                upright = _on_rim(ids, y - 1, x, own) + _on_rim(ids, y + 1, x, own)
                level = _on_rim(ids, y, x - 1, own) + _on_rim(ids, y, x + 1, own)
                straight, slanted = upright + level, 0
                for dy, dx in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
                    slanted += _on_rim(ids, y + dy, x + dx, own)
                if 2 <= straight <= 3 and slanted <= 2:
                    diagonal = 0.0
                elif straight == 1 and 1 <= slanted <= 2:
                    diagonal = 0.5
                elif straight <= 1 and slanted == straight + 2:
                    diagonal = 1.0
                else:
                    continue
                steps[own - 1, 0] += diagonal
                steps[own - 1, 1] += (1 - diagonal) * upright / max(straight, 1)
                steps[own - 1, 2] += (1 - diagonal) * level / max(straight, 1)


@kernel
def _add_values(owners: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    """`sums` is (bands, objects, 4): count, first value, and the sum and squares about it, for precision."""
    for band in range(len(values)):
        for p in range(len(owners)):
            value, row = values[band, p], sums[band, owners[p]]
            if np.isfinite(value):
                if not row[0]:
                    row[1] = value
                row[0] += 1
                row[2] += value - row[1]
                row[3] += (value - row[1]) ** 2


class Intensities:
    """Means, spreads and sums over objects, passing over NaN."""

    def __init__(self, bands: int, count: int) -> None:
        self.sums = np.zeros((bands, count, 4))

    def take(self, owners: np.ndarray, values: np.ndarray) -> None:
        """(n,) objects from 0, and (bands, n) values."""
        _add_values(owners.astype(np.int64, copy=False), np.require(values, float, ["C", "W"]), self.sums)

    def figures(self) -> dict[str, np.ndarray]:
        count, first, total, squares = self.sums.transpose(2, 0, 1)
        count = np.where(count > 0, count, np.nan)
        spread = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
        return {"mean": first + total / count, "std": spread, "sum": first * count + total}


class Shapes:
    def __init__(self, objects: Pieces, ruler: Ruler) -> None:
        self.objects, self.ruler, self.sizes = objects, ruler, objects.stop - objects.start
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes[:, 0] * self.sizes[:, 1])])
        self.boxes = np.column_stack([objects.start, self.sizes[:, 1], self.offsets[:-1]])
        self.ends = np.full((2, self.offsets[-1]), EMPTY, np.int32)
        self.sums, self.edges = np.zeros((len(self.sizes), 9)), np.zeros((len(self.sizes), 3))

    def take(self, ids: np.ndarray, core: Window, outer: Window) -> None:
        """`ids` covers `outer`, which is `core` with as much of the margin as the image has."""
        inner = core.within(outer)
        own = np.ascontiguousarray(ids[inner.slices])
        _add_places(own, np.array(core.start), self.boxes, self.sums, self.ends)
        lacking = [(MARGIN - a, MARGIN - n + b) for a, b, n in zip(inner.start, inner.stop, ids.shape, strict=True)]
        if self.ruler.dimensions == 2:
            return _add_steps(np.pad(ids[0], lacking[1:]), self.edges)
        padded = np.pad(ids, lacking)
        for axis in range(3):
            for step in (-1, 1):
                starts = MARGIN + step * (np.arange(3) == axis)
                exposed = (own > 0) & (own != padded[*map(slice, starts, starts + own.shape, strict=True)])
                np.add.at(self.edges[:, axis], own[exposed] - 1, 1.0)
        return None

    def columns(self) -> Table:
        objects, ruler, flat = self.objects, self.ruler, 3 - self.ruler.dimensions
        means = self.sums / objects.pixels[:, None]
        centroids = means[:, :3] + objects.start
        table = {f"centroid_{axis}": column for axis, column in zip("zyx"[flat:], centroids.T[flat:], strict=True)}
        if ruler.affine is not None:
            places = ruler.affine[:, :3] @ centroids.T + ruler.affine[:, 3:]
            table |= {f"map_{axis}": column for axis, column in zip("xyz", places, strict=False)}
        for name, corners in (("min", objects.start), ("max", objects.stop)):
            table |= {f"{name}_{axis}": column for axis, column in zip("zyx"[flat:], corners.T[flat:], strict=True)}

        sides = ruler.sides(centroids)
        dz, dy, dx = sides.T
        if flat:
            table["perimeter"] = (self.edges.T * [np.hypot(dy, dx), dy, dx]).sum(axis=0)
        else:
            table["surface"] = CROFTON * (self.edges.T * [dy * dx, dz * dx, dz * dy]).sum(axis=0)
        covariance = means[:, [[3, 6, 7], [6, 4, 8], [7, 8, 5]]] - means[:, :3, None] * means[:, None, :3]
        variances = np.linalg.eigvalsh(np.nan_to_num(covariance * sides[:, :, None] * sides[:, None])[:, flat:, flat:])
        axes = 2 * np.sqrt((ruler.dimensions + 2) * np.maximum(variances, 0))  # of the ellipse with the same moments
        return table | {
            "major_axis": axes[:, -1],
            "minor_axis": axes[:, 0],
            "length_unit": np.full(len(axes), ruler.unit, object),
            "solidity": objects.pixels / hull_pixels(self.ends, self.offsets, self.sizes, ruler.dimensions),
            "on_border": objects.on_border.astype(np.int16),
        }
