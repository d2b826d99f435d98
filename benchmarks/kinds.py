"""Every kind of input and of work, at two sizes a factor of ten apart."""

import contextlib
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import rasterio
from measure import noisy, picture, regions, save, segtool, show
from objects import dots

ALL = "--write labels,probs,overlay,report"


def _strokes(truth):
    return truth * (np.arange(truth.shape[-2]) % 64 < 2)[:, None].astype(np.uint8)


def volume(scale):
    truth = regions((24 * scale, 256, 256), 3, 48)
    for name, array in (("a", noisy(truth)), ("truth", truth)):
        nibabel.save(nibabel.Nifti1Image(array.T, np.eye(4)), f"{name}.nii")
    strokes = _strokes(truth) * (np.arange(len(truth)) % 24 == 12)[:, None, None].astype(np.uint8)
    nibabel.save(nibabel.Nifti1Image(strokes.T, np.eye(4)), "strokes.nii")
    return [
        f"wavelet-em a.nii -k 3 {ALL}",
        "evaluate out truth.nii",
        "report out",
        "dp-mrf a.nii",
        "wavelet-em a.nii --labels strokes.nii",
        "wavelet-em a.nii --labels strokes.nii --class-model forest",
    ]


def series(scale):
    frames = [noisy(regions((256, 256), 3, 64, seed), seed=seed) for seed in range(24 * scale)]
    save("a.tif", np.array(frames), imagej=True, metadata={"axes": "TYX"})
    return [f"wavelet-em a.tif -k 3 {ALL}", "report out", "dp-mrf a.tif", "hdp a.tif"]


def cells(scale):
    save("a.tif", dots(5000 * scale, 21)[0])
    return [
        f"wavelet-em a.tif -k 2 --objects auto {ALL},objects",
        "report out",
        "wavelet-em a.tif -k 2 --write objects,polygons",
    ]


def cells_in_depth(scale):
    save("a.tif", dots(400 * scale, 13, 3)[0], imagej=True, metadata={"axes": "ZYX"})
    return ["wavelet-em a.tif -k 2 --objects auto --write objects"]


def land(scale):
    side = round(800 * scale**0.5)
    image, truth = picture((side, side), 6)
    place = {"crs": "EPSG:32617", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6), "tiled": True}
    with rasterio.open("a.tif", "w", "GTiff", side, side, 6, dtype="uint16", compress="deflate", **place) as file:
        file.write(np.moveaxis(np.dstack([image, image[..., ::-1] // 2 + 9]), 2, 0).astype(np.uint16) * 20)
    plots = [
        {
            "type": "Feature",
            "properties": {"class": f"cover {truth[y + 4, x + 4]}"},
            "geometry": {"type": "Polygon", "coordinates": [[place["transform"] * corner for corner in corners]]},
        }
        for y, x in np.random.default_rng(0).integers(side - 8, size=(100 * scale, 2)).tolist()
        for corners in [[(x, y), (x + 8, y), (x + 8, y + 8), (x, y + 8), (x, y)]]
    ]
    crs = {"type": "name", "properties": {"name": place["crs"]}}
    Path("plots.geojson").write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": plots}))
    taught = "wavelet-em a.tif --labels plots.geojson"
    return [f"{taught} {ALL}", "evaluate out plots.geojson", "report out", f"{taught} --write polygons"]


def folder(scale):
    for seed in range(8 * scale):
        image, truth = picture((256, 256), seed=seed, size=64)
        save(f"in/{seed}.png", image), save(f"truth/{seed}.png", truth), save(f"strokes/{seed}.png", _strokes(truth))
    return [
        "train in --labels strokes --unlabelled 0 -o m.segmodel",
        f"wavelet-em in --model m.segmodel {ALL}",
        "evaluate out truth",
        "report out",
        "train in -k 4 -o m.segmodel",
        "wavelet-em in -k 4",
        "hdp in",
    ]


def kinds(chosen=(volume, series, cells, cells_in_depth, land, folder)):
    """Volumes, series, objects, polygons and folders: the time for ten times the input, over the time for once."""
    for make in chosen:
        runs = []
        for scale in (1, 10):
            Path("work").mkdir()
            with contextlib.chdir("work"):
                runs.append({line: segtool(line) for line in make(scale)})
            shutil.rmtree("work")
        print(f"  {make.__name__}")
        for (line, small), large in zip(runs[0].items(), runs[1].values(), strict=True):
            figures = (
                f"{small.seconds:.1f} and {large.seconds:.1f} s, {small.mebibytes:.0f} and {large.mebibytes:.0f} MiB"
            )
            show(f"  {line} ({figures})", large.seconds / small.seconds)
