"""Georeferenced files written by rasterio, and what segtool reads from any file."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import Affine

from segtool.io.read import open_image
from segtool.settings import Settings

PLACE = Affine(10, 0, 500_000, 0, -10, 6_000_000)


def moved(columns=0, rows=0, size=10):
    return Affine(size, 0, PLACE.c + 10 * columns, 0, -size, PLACE.f - 10 * rows)


def raster(path, bands, transform=PLACE, crs="EPSG:32633", driver="GTiff", tags=None, **options):
    bands = np.reshape(bands, (-1, *np.shape(bands)[-2:]))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", driver, *bands.shape[:0:-1], len(bands), crs, transform, bands.dtype, **options
    ) as file:
        file.write(bands)
        for name, value in (tags or {}).items():
            setattr(file, name, value)
    return Path(path)


def opened(path, **settings):
    return open_image(Path(path), Settings(**settings))


def contents(scene):
    """All values, as (frames, bands, z, y, x) less any axis of one, with NaN for what is left out."""
    return np.squeeze([np.where(valid, values, np.nan) for values, valid in map(scene.read, scene.frame_windows())])


def assert_reads(path, expected, **settings):
    """Both whole and by window."""
    image = opened(path, **settings)
    np.testing.assert_allclose(contents(image.scene), expected, rtol=1e-6)
    image.scene.array = image.header.windowed or image.scene.array
    np.testing.assert_allclose(contents(image.scene), expected, rtol=1e-6)
    return image
