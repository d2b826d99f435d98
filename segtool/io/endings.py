"""What results are called."""

from pathlib import Path

LABELS = ("labels.png", "labels.tif", "labels.nii.gz")
PROBS = ("probs.tif", "probs.nii.gz")
OBJECTS = ("objects.tif", "objects.nii.gz")
POLYGONS = ("polygons.gpkg", "polygons.geojson")
OBJECT_TABLE, OVERLAY, REPORT, FAILED = "objects.csv", "overlay.png", "report.json", "failed.json"
RESULTS = (*LABELS, *PROBS, *OBJECTS, OBJECT_TABLE, *POLYGONS, OVERLAY, REPORT, FAILED)
COLLECTION = "collection.json"


def result_path(base: Path, ending: str) -> Path:
    return base.with_name(f"{base.name}.{ending}")
