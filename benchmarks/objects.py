"""Objects, and the cost of each output."""

import numpy as np
from measure import known, noisy, regions, save, seconds, segtool, show
from scipy import ndimage
from skimage.measure import label, regionprops_table

from segtool.image.tiles import whole
from segtool.objects.measure import Intensities, Shapes
from segtool.objects.pieces import pieces_of
from segtool.objects.ruler import Ruler

COLUMNS = ["label", "area", "centroid", "bbox", "perimeter", "axis_major_length", "axis_minor_length", "solidity"]


def dots(count, pitch=13, dimensions=2, seed=0):
    """An image of about `count` blurred balls of uneven size and brightness, and their mask."""
    rng, cells = np.random.default_rng(seed), (int(np.ceil(count ** (1 / dimensions))),) * dimensions
    away = np.linalg.norm(np.indices((pitch,) * dimensions) - (pitch - 1) / 2, axis=0).astype(np.float32)
    radii, heights = (
        np.kron(rng.uniform(*span, cells).astype(np.float32), np.ones_like(away)) for span in ((0.25, 0.4), (0.4, 1))
    )
    mask = np.tile(away, cells) < radii * pitch
    return noisy(ndimage.gaussian_filter(mask * heights, 0.8), 0.03), mask


def measured(ids, image):
    frame = whole(ids.shape)
    found = pieces_of(ids, ids, np.zeros(ids.shape, bool), frame, frame)[0]
    shapes, bands, inside = Shapes(found, Ruler(2)), Intensities(1, len(found.kind)), ids > 0
    shapes.take(ids, frame, frame)
    bands.take(ids[inside] - 1, image[inside][None])
    return shapes.columns(), bands.figures()


def objects():
    """100,000 objects in one image, beside scikit-image's measurements."""
    image, mask = dots(100_000)
    ids = label(mask).astype(np.uint32)
    ours = seconds(lambda: measured(ids[None], image[None]), 2)
    theirs = seconds(lambda: regionprops_table(ids, image, [*COLUMNS, "intensity_mean", "intensity_std"]))
    show(f"measuring {ids.max()} objects ({ours:.2f} s), over regionprops_table's time", ours / theirs)
    save("dots.tif", image)
    for outputs in ("labels", "objects", "objects,polygons"):
        run = segtool(f"wavelet-em dots.tif -k 2 --write {outputs}", 2)
        show(f"the command with --write {outputs} ({run.mebibytes:.0f} MiB)", run.seconds, " s")


def outputs():
    """The four default outputs of a 16-megapixel image."""
    save("large.tif", noisy(regions((4096, 4096), 4, 96)))
    line = f"wavelet-em large.tif {known()}"
    alone, usual = segtool(line, 5), segtool(f"{line} --write labels,probs,overlay,report", 5)
    show(f"their time ({usual.seconds:.2f} s) over that of labels alone", usual.seconds / alone.seconds)


BENCHMARKS = [objects, outputs]
