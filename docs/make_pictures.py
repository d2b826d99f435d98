"""Lays out the README's pictures. Run the README's commands first, and then this, from the top of the repository."""

from pathlib import Path

import numpy as np
import rasterio
import shapely
from PIL import Image, ImageDraw
from pyogrio.raw import read
from rasterio.warp import transform_geom

SIDE, GAP = 264, 6


def strip(name, panels):
    sheet = Image.new("RGB", (len(panels) * (SIDE + GAP) - GAP, SIDE), "white")
    for place, panel in enumerate(panels):
        sheet.paste(panel.convert("RGB").resize((SIDE, SIDE), Image.Resampling.LANCZOS), (place * (SIDE + GAP), 0))
    sheet.save(Path(__file__).with_name(name), quality=88)


def painted(name):
    picture = Image.open(f"samples/collection/{name}.jpg").convert("RGBA")
    return Image.alpha_composite(picture, Image.open(f"samples/strokes/{name}.png"))


def surveyed():
    with rasterio.open("samples/land.tif") as scene:
        picture = Image.fromarray(np.dstack(scene.read((1, 2, 3))))
        for plot in shapely.from_wkb(read("samples/land_survey.geojson")[2]):
            ring = transform_geom("EPSG:4326", scene.crs, plot)["coordinates"][0]
            ImageDraw.Draw(picture).polygon([~scene.transform * corner for corner in ring], outline="white")
    return picture


maps = [Image.open(f"out/maps/{name}") for name in ("town/town3.overlay.png", "town/town3.labels.png")]
strip("strokes.jpg", [painted("town/town1"), painted("park/park1"), *maps])
strip("wells.jpg", [Image.open(f"out/wells/{name}.overlay.png") for name in ("A1", "A2", "A3")])
strip("land.jpg", [surveyed(), Image.open("out/land/land.overlay.png"), Image.open("out/land/land.labels.tif")])
