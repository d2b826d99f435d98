"""What a file's geometry says of real lengths, areas and places."""

from functools import partial

import numpy as np

from segtool.io.ground import pixel_sizes
from segtool.io.orientation import world_affine
from segtool.io.read import Opened
from segtool.objects.ruler import Ground, Ruler

NODES = (257, 33)  # rows and columns at which a map's scale is taken; it changes most with latitude
NODE_STEP = 4  # pixels, at least


def _ground(image: Opened) -> Ground | None:
    rows, columns = (
        np.linspace(0, n - 1, min(most, (n + NODE_STEP - 2) // NODE_STEP + 1))
        for n, most in zip(image.scene.extent[1:], NODES, strict=True)
    )
    sizes = pixel_sizes(image.geometry, rows[:, None], columns)
    return sizes and Ground(rows, columns, sizes[2], partial(pixel_sizes, image.geometry))  # type: ignore[return-value, arg-type]


def ruler_of(image: Opened) -> Ruler:
    """In pixels where the file gives no real size."""
    geometry, ruler = image.geometry, Ruler(2 + (image.scene.extent[0] > 1))
    if geometry.transform is None:
        sized = geometry.size and not geometry.georeferenced
        ruler = ruler._replace(size=geometry.size, unit=geometry.unit or "pixel") if sized else ruler  # type: ignore[arg-type]
        return ruler._replace(affine=world_affine(image))
    across, down, corner = geometry.transform.T
    ruler = ruler._replace(affine=np.column_stack([[0, 0], down, across, corner + (across + down) / 2]))
    if ruler.dimensions == 3 or not (ground := _ground(image)):  # a map says nothing of depth
        return ruler
    return ruler._replace(unit="m", ground=ground)
