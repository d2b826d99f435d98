"""Rebuild this folder's images. Needs scikit-image, whose wheel holds the photographs."""

import json
from pathlib import Path

import numpy as np
import rasterio
import shapely
import tifffile
from PIL import Image, ImageDraw
from rasterio.warp import transform_geom
from scipy import ndimage
from skimage import data

HERE = Path(__file__).parent
CRS, GRID = "EPSG:32633", rasterio.Affine(10, 0, 400_000, 0, -10, 5_800_000)
COVERS = {
    "soil": (150, 125, 100, 140),
    "wheat": (85, 125, 70, 200),
    "trees": (45, 80, 50, 150),
    "river": (40, 65, 85, 30),
}
rng = np.random.default_rng(0)


def four_regions(side):
    y, x = np.mgrid[:side, :side] / side
    truth = np.where(x + 0.12 * np.sin(7 * y) > 0.55, 2, 1)
    truth[(y - 0.33) ** 2 + (x - 0.36) ** 2 < 0.045] = 3
    truth[(abs(y - 0.74) < 0.14) & (abs(x - 0.55) < 0.3)] = 4
    return truth.astype(np.uint8)


def strokes(size):
    layer = Image.new("RGBA", size)
    pen = ImageDraw.Draw(layer)
    for line in (
        [(150, 40), (200, 18), (260, 40), (240, 90), (190, 100), (200, 170)],
        [(80, 120), (85, 190), (160, 240), (250, 225), (295, 150), (240, 170)],
        [(130, 70), (150, 130), (145, 185)],
    ):
        pen.line(line, "#22c3d6", 5)
    for line in ([(15, 15), (20, 250)], [(30, 15), (90, 20)], [(300, 15), (385, 20), (380, 250), (310, 255)]):
        pen.line(line, "#f2d22e", 5)
    return layer


def mosaic(left, right):
    y, x = np.mgrid[:160, :160]
    top, side = rng.integers(0, 350, 2)
    first, second = (texture()[top : top + 160, side : side + 160] for texture in (left, right))
    left_side = x + 18 * np.sin(y / 25 + rng.random() * 6) < rng.integers(55, 105)
    return np.where(left_side[..., None], first, second)


def tinted(name, colour):
    return lambda: np.clip(getattr(data, name)()[..., None] * np.array(colour), 0, 255).astype(np.uint8)


def side_strokes(left, right):
    """Two strokes on each side of a mosaic, clear of its seam."""
    layer = Image.new("RGBA", (160, 160))
    for x, paint in ((10, left), (128, right)):
        for y in (12, 92):
            ImageDraw.Draw(layer).line([(x, y), (x + 20, y + 18), (x + 2, y + 38), (x + 20, y + 56)], paint, 4)
    return layer


def smooth_noise(side, sigma):
    field = ndimage.gaussian_filter(rng.standard_normal((side, side)), sigma)
    return field / field.std()


def well(count, side=176):
    """Nuclei, some of them touching, and a reporter that about half of them express."""
    y, x = np.mgrid[:side, :side]
    channels, centres = np.zeros((2, side, side)), []
    while len(centres) < count:
        centre = rng.uniform(0, side, 2)
        if all(np.hypot(*(centre - other)) > 14.5 for other in centres):
            centres.append(centre)
            turned = ((x - centre[1]) + 1j * (y - centre[0])) * np.exp(1j * rng.uniform(0, np.pi))
            inside = np.hypot(turned.real / rng.uniform(7.5, 9.5), turned.imag / rng.uniform(6.5, 7.5)) < 1
            channels[:, inside] = [[rng.uniform(80, 150)], [rng.choice([10, 90])]]
    photons = 8 + ndimage.gaussian_filter(channels * (1 + 0.1 * smooth_noise(side, 1.5)), (0, 1, 1))
    return rng.poisson(photons).clip(0, 255).astype(np.uint8)


def land(side=224):
    """Red, green, blue and near infrared, and each pixel's place in COVERS."""
    y, x = np.mgrid[:side, :side]
    corners = rng.uniform(0, side, (2, 45, 1, 1))
    parcel = np.maximum(abs(y + 0.3 * x - 1.3 * corners[0]), abs(x - 0.3 * y - corners[1] + 30)).argmin(axis=0)
    cover = rng.integers(0, 2, 45)[parcel]
    cover[smooth_noise(side, 16) > 0.65] = 2
    cover[abs(y - 0.45 * x - 60 - 20 * np.sin(x / 24)) < 9] = 3
    tones = (
        np.array(list(COVERS.values()))[cover] * np.where(cover < 2, rng.uniform(0.88, 1.12, 45)[parcel], 1)[..., None]
    )
    tones *= (1 + np.array([0.03, 0.03, 0.16, 0.01])[cover] * smooth_noise(side, 1))[..., None]
    return np.moveaxis(tones + rng.normal(0, 5, tones.shape), 2, 0).clip(1, 255).astype(np.uint8), cover


def survey(cover):
    """Three plots well inside each cover, in longitude and latitude."""
    for k, name in enumerate(COVERS):
        depth = ndimage.distance_transform_edt(np.pad(cover == k, 1))[1:-1, 1:-1]
        for _ in range(3):
            row, column = np.unravel_index(depth.argmax(), depth.shape)
            plot = shapely.Point(GRID * (column, row)).buffer(GRID.a * min(depth.max() - 2, 9), quad_segs=2)
            yield {
                "type": "Feature",
                "properties": {"cover": name},
                "geometry": transform_geom(CRS, "EPSG:4326", plot, precision=6),
            }
            depth[max(row - 45, 0) : row + 45, max(column - 45, 0) : column + 45] = 0


def placed(*parts):
    (path := HERE.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
    return path


truth = four_regions(256)
Image.fromarray(truth).save(HERE / "phantom_truth.png")
tifffile.imwrite(HERE / "phantom.tif", (truth + 0.5 * rng.standard_normal(truth.shape)).astype(np.float32))
coffee = Image.fromarray(data.coffee()).resize((400, 267), Image.Resampling.LANCZOS)
coffee.save(HERE / "coffee.png", optimize=True)
strokes(coffee.size).save(HERE / "coffee_strokes.png", optimize=True)
Image.fromarray(data.hubble_deep_field()[200:500, 300:700]).convert("L").save(HERE / "galaxies.png", optimize=True)

brick, grass, gravel = (
    tinted("brick", (1.4, 0.8, 0.6)),
    tinted("grass", (0.7, 1.1, 0.5)),
    tinted("gravel", (1, 1, 1.05)),
)
categories = {
    "town": [(brick, gravel), (gravel, brick), (brick, grass)],
    "park": [(grass, gravel), (gravel, grass), (grass, grass)],
}
for category, pairs in categories.items():
    for number, pair in enumerate(pairs, 1):
        Image.fromarray(mosaic(*pair)).save(placed("collection", category, f"{category}{number}.jpg"), quality=90)
side_strokes("#d9482b", "#4a7fe0").save(placed("strokes", "town", "town1.png"))
side_strokes("#f2d22e", "#4a7fe0").save(placed("strokes", "park", "park1.png"))

for name, count in {"A1": 45, "A2": 25, "A3": 10}.items():
    ome = {
        "axes": "CYX",
        "Channel": {"Name": ["DAPI", "GFP"]},
        "PhysicalSizeX": 0.65,
        "PhysicalSizeY": 0.65,
        "UUID": name,
    }
    tifffile.imwrite(placed("wells", f"{name}.tif"), well(count), ome=True, metadata=ome, compression="zlib")

bands, cover = land()
grid = {"width": cover.shape[1], "height": cover.shape[0], "crs": CRS, "transform": GRID}
with rasterio.open(HERE / "land.tif", "w", count=4, dtype="uint8", compress="deflate", alpha="no", **grid) as scene:
    scene.write(bands)
    scene.descriptions = "red", "green", "blue", "nir"
(HERE / "land_survey.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": list(survey(cover))}))
