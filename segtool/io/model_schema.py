"""Format 2 of model.json. docs/modelfiles.md describes it.

These names are the format. When a field is renamed inside segtool, its record here keeps the stored name through
`field(name=...)`. Any other change needs a new format and a migration.
"""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta, Struct, structs

from segtool.features.bands import Bands
from segtool.features.extract import Features
from segtool.features.feature import Feature, feature_named
from segtool.features.kinds.asinh import Asinh
from segtool.features.kinds.contrast import Contrast
from segtool.features.kinds.density import Density
from segtool.features.kinds.pretrained import Pretrained
from segtool.features.kinds.spectral import Spectral
from segtool.features.kinds.texture import Texture
from segtool.image.classes import Class
from segtool.image.scene import MAX_BANDS
from segtool.models.calibration import Calibration
from segtool.models.forest import Forest
from segtool.models.gaussian import Gaussians
from segtool.models.histograms import Histograms, Vocabulary
from segtool.models.logistic import Logistic
from segtool.models.mixture import Mixtures
from segtool.models.model import Model
from segtool.models.reference import Reference
from segtool.settings.declare import within
from segtool.settings.fitting import FEATURES
from segtool.settings.values import MAX_CLASSES, MAX_ID, Finite

Array = np.ndarray
LARGEST = np.float64(1e150)  # its square is still finite
Moderate = Annotated[float, within(1e-12, 1e12)]


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


class Record(Struct, forbid_unknown_fields=True):
    """Stands for an object of the class `made`, field by field. `arrays` gives each array's type and dimensions."""

    made: ClassVar[Any]
    arrays: ClassVar[dict[str, tuple[str, int]]] = {}

    def __post_init__(self) -> None:
        for name, (kind, dimensions) in self.arrays.items():
            array = getattr(self, name)
            require(
                array.dtype.kind in ("f" if kind[0] == "f" else "iu") and array.ndim == dimensions,
                f"{name} has the wrong type or shape",
            )
            with np.errstate(over="ignore"):
                setattr(self, name, array := np.require(array, kind, ["C", "W"]))
            # A leaf's threshold is the one infinite value.
            require(
                ((np.abs(array) < LARGEST) | ((array == np.inf) & (name == "threshold"))).all(), f"{name} is not finite"
            )
        self.check()

    def check(self) -> None:
        """What the types cannot say."""


class BandsRecord(Record):
    made = Bands
    arrays: ClassVar = {"used": ("i8", 1)} | dict.fromkeys(("offset", "scale", "low", "high"), ("f8", 1))
    count: Annotated[int, within(1, MAX_BANDS)]
    used: Array
    offset: Array
    scale: Array
    low: Array
    high: Array
    limit: Moderate

    def check(self) -> None:
        require(
            {len(self.offset), len(self.scale), len(self.low), len(self.high)} == {self.count}, "bands differ in number"
        )
        require((self.scale > 1e-300).all() and (self.low <= self.high).all(), "a band's scale is not above 0")
        require(
            0 < len(self.used) <= self.count and np.isin(self.used, range(self.count)).all(), "a used band is missing"
        )


class PlainFeature(Record, tag="plain"):
    """A kind that has no fitted values."""

    made = Feature


class AsinhRecord(Record, tag="asinh"):
    made = Asinh
    arrays: ClassVar = dict.fromkeys(("black", "knee"), ("f4", 1))
    black: Array
    knee: Array

    def check(self) -> None:
        require(self.black.shape == self.knee.shape and (self.knee > 0).all(), "a band's knee is not above 0")


class ContrastRecord(Record, tag="contrast"):
    made = Contrast
    knee: Moderate


class SpectralRecord(Record, tag="spectral"):
    made = Spectral
    arrays: ClassVar = {"components": ("f4", 2)}
    components: Array


class DensityRecord(Record, tag="density"):
    made = Density
    arrays: ClassVar = {"unmixing": ("f4", 2)}
    unmixing: Array


class TextureRecord(Record, tag="texture"):
    made = Texture
    orientations: Annotated[int, within(2, 16)]
    scales: Annotated[int, within(1, 5)]
    window: Annotated[float, within(0.01, 99)]
    details: Annotated[int, within(0, 2)]
    zoom: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256, 512]


class PretrainedRecord(Record, tag="pretrained"):
    made = Pretrained
    arrays: ClassVar = dict.fromkeys(("mixing", "reducing"), ("f4", 2))
    mixing: Array
    network: Annotated[str, Meta(pattern=r"^\w[\w.-]{0,127}\Z")]
    digest: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
    reducing: Array
    tile: Literal[256, 512]
    zoom: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256, 512]

    def check(self) -> None:
        require(len(self.mixing) == 3 and self.reducing.size, "the network's arrays have the wrong shape")


class FeaturesRecord(Record):
    made = Features
    arrays: ClassVar = {"projection": ("f4", 2)}
    bands: BandsRecord
    parts: dict[
        str,
        PlainFeature | AsinhRecord | ContrastRecord | DensityRecord | SpectralRecord | TextureRecord | PretrainedRecord,
    ]
    usual_edge: Moderate
    reduction: Literal[1, 2]
    projection: Array

    def check(self) -> None:
        for kind, part in self.parts.items():
            require(
                kind in FEATURES and issubclass(feature_named(kind), part.made), f"the feature {kind[:40]!r} is unknown"
            )
            if isinstance(part, PretrainedRecord):
                require(part.mixing.shape[1] == len(self.bands.used) + 1, "the network's colours do not fit the bands")


class GaussiansRecord(Record, tag="gaussians"):
    made = Gaussians
    arrays: ClassVar = {"means": ("f8", 2), "covariances": ("f8", 3), "log_weights": ("f8", 1)}
    means: Array
    covariances: Array
    log_weights: Array


class MixturesRecord(Record, tag="mixtures"):
    made = Mixtures
    arrays: ClassVar = {"sizes": ("i8", 1)}
    components: GaussiansRecord
    sizes: Array

    def check(self) -> None:
        require((self.sizes > 0).all(), "a class has no component")


class LogisticRecord(Record, tag="logistic"):
    made = Logistic
    arrays: ClassVar = {"coefficients": ("f4", 2), "intercepts": ("f4", 1)}
    coefficients: Array
    intercepts: Array


class ForestRecord(Record, tag="forest"):
    made = Forest
    arrays: ClassVar = dict.fromkeys(("roots", "feature", "child"), ("u4", 1)) | {
        "threshold": ("f4", 1),
        "votes": ("f4", 2),
        "class_scale": ("f4", 1),
    }
    roots: Array
    feature: Array
    threshold: Array
    child: Array
    votes: Array
    class_scale: Array

    def check(self) -> None:
        require(
            self.class_scale.shape == self.votes.shape[1:] and (self.class_scale > 0).all(), "a class has no weight"
        )
        require(self.child.shape == self.votes.shape[:1], "votes differ in number from the nodes")
        leaves = self.votes[self.child == np.arange(len(self.child))]
        require((leaves >= 0).all() and np.allclose(leaves.sum(axis=1), 1, atol=1e-3), "a leaf's votes are not shares")


class VocabularyRecord(Record):
    made = Vocabulary
    arrays: ClassVar = {"centres": ("f4", 2), "scales": ("f4", 1)}
    first: int
    centres: Array
    scales: Array


class HistogramsRecord(Record, tag="histograms"):
    made = Histograms
    arrays: ClassVar = {"log_shares": ("f8", 2)}
    vocabularies: list[VocabularyRecord]
    log_shares: Array


class ClassRecord(Record):
    made = Class
    id: Annotated[int, within(1, MAX_ID)]
    name: str
    colour: Annotated[str, Meta(pattern=r"^#[0-9a-fA-F]{6}\Z")]
    source: int | str | None
    mean: list[Finite]
    covariance: list[list[Finite]]


class CalibrationRecord(Record):
    made = Calibration
    pixelwise: Annotated[float, within(0, 1)]
    temperature: Annotated[float, within(0.25, 100)]


class ReferenceRecord(Record):
    made = Reference
    arrays: ClassVar = (
        {"bands": ("i8", 1), "histograms": ("f8", 3)}
        | dict.fromkeys(("low", "high", "contrast"), ("f8", 1))
        | dict.fromkeys(("means", "spreads"), ("f8", 2))
    )
    bands: Array
    low: Array
    high: Array
    histograms: Array
    means: Array
    spreads: Array
    contrast: Array
    normalises: bool


class ModelRecord(Record):
    made = Model
    arrays: ClassVar = {"log_shares": ("f4", 1)}
    features: FeaturesRecord
    likelihood: GaussiansRecord | MixturesRecord | LogisticRecord | ForestRecord | HistogramsRecord
    classes: Annotated[list[ClassRecord], Meta(min_length=1, max_length=MAX_CLASSES)]
    temper: Annotated[float, within(1e-12, 1e6)]
    levels: Annotated[int, within(1, 5)]
    reduction: Literal[1, 2, 4, 8]
    edge_cue: Literal["none", "gradient", "detail"]
    log_shares: Array
    calibration: CalibrationRecord
    edge_blur: Annotated[float, within(0, 16)]
    light: Literal["auto", "strong", "none", "gain", "offset"]
    reference: ReferenceRecord | None
    discovered: bool
    band_names: tuple[str, ...]
    stored_units: bool

    def check(self) -> None:
        count, bands = len(self.classes), self.features.bands.count
        require(len({entry.id for entry in self.classes}) == count, "two classes have the same id")
        require(len(self.log_shares) in (0, count) and len(self.band_names) in (0, bands), "its lists differ in length")
        for entry in self.classes:
            shapes = np.shape(entry.mean), np.shape(entry.covariance)
            require(shapes in (((bands,), (bands, bands)), ((0,), (0,))), "a class's mean does not fit the bands")
            require(all(row[i] >= 0 for i, row in enumerate(entry.covariance)), "a class's variance is negative")


def to_record(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(to_record, value))
    if isinstance(value, dict):
        return {key: to_record(item) for key, item in value.items()}
    record = next((r for kind in type(value).__mro__ for r in Record.__subclasses__() if r.made is kind), None)
    if record is None:
        return value.item() if isinstance(value, np.generic) else value
    return record(*(to_record(getattr(value, name)) for name in record.__struct_fields__))


def from_record(value: Any, key: str = "") -> Any:
    if isinstance(value, list):
        return list(map(from_record, value))
    if isinstance(value, dict):
        return {key: from_record(item, key) for key, item in value.items()}
    if isinstance(value, PlainFeature):
        return feature_named(key)()
    return value.made(**from_record(structs.asdict(value))) if isinstance(value, Record) else value
