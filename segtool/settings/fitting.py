"""Settings for what is observed, how classes are fitted, and the wavelet solvers."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from segtool.settings.declare import Kind, Needs, group, is_word, kind_of, setting, some_of, within
from segtool.settings.known_classes import CLASSES
from segtool.settings.values import Source, path

FEATURES = (
    "raw",
    "colour",
    "texture",
    "spectral",
    "asinh",
    "contrast",
    "log",
    "density",
    "context",
    "detail",
    "pretrained",
)
CLASS_MODELS = Literal["gaussian", "mixture", "kde", "logistic", "forest"]


def _wavelet(value: Any) -> str:
    if (name := str(value).strip().lower()) != "haar":
        import pywt

        if name not in pywt.wavelist(kind="discrete") or not pywt.Wavelet(name).orthogonal:
            raise ValueError
    return name


def _threshold(value: Any) -> float | str:
    return "bayesshrink" if is_word(value, "bayesshrink") else kind_of(Annotated[float, within(0, 1e6)]).parse(value)


WAVELET = Kind(str, "an orthogonal wavelet such as haar, db2, sym4 or coif1", "NAME", _wavelet)
THRESHOLD = Kind(Any, "bayesshrink or a number from 0 up", "bayesshrink|X", _threshold, ("bayesshrink",))
NETWORK = Kind(str, "a timm model's name or a folder", "NAME|FOLDER", lambda value: str(path(value)))
PRETRAINED = Needs(
    "--features pretrained, or a --model made with it", lambda s: "pretrained" in (s.features or ()) or s.model
)

FITTED = "classes that this run fits, not --model, --scores or a list"
OWN_FEATURES = Needs(FITTED, lambda s: not s.fixed_classes or s.features == ("raw",))
OWN_MODEL = Needs(FITTED, lambda s: not s.fixed_classes or s.class_model == "gaussian")
SCALED = Needs(
    "a model that is fitted or saved, not --scores or a list of classes", lambda s: s.model or not s.fixed_classes
)
LABELLED = Needs("--labels", lambda s: s.labels is not None)
GEM = Needs("--solver gem", lambda s: s.solver == "gem")
FOUND = Needs(
    "classes found without --labels, --model, --scores or a list", lambda s: not s.fixed_classes and s.labels is None
)
OBSERVED = Needs(
    "classes of the image's own values, not --scores or a given prior", lambda s: s.scores is None and not s.prior
)


@group
class Observing:
    features: Annotated[Sequence[str], some_of(*FEATURES)] | None = setting(
        None, "What is observed at each pixel.", needs=OWN_FEATURES
    )
    network: Annotated[Any, NETWORK.or_auto()] = setting(
        None, "The pretrained network: a timm model's name, or a folder.", needs=PRETRAINED
    )
    look: Literal["regions", "objects", "natural"] | None = setting(
        None, "Without labels, which features and sites `auto` means.", needs=FOUND
    )
    light: Literal["none", "gain", "offset"] | None = setting(
        None, "The smooth field of uneven light, MRI bias or bleaching.", needs=OBSERVED
    )
    seed: Annotated[int, within(0, 2**32 - 1)] = setting(0, "Seed of every random choice.")


@group
class Learning:
    classes: Annotated[Any, CLASSES] = setting(
        None, "How many classes to find; in a config, or a list of known classes.", "-k"
    )
    class_model: CLASS_MODELS | None = setting(None, "How a class is described.", needs=OWN_MODEL)
    normalise: Literal["none", "image"] | None = setting(
        None, "Whether a model reads each image in absolute units or on its own scale.", needs=SCALED
    )


@group
class Applying:
    model: Source = setting(None, "Apply a .segmodel file from `train` or `hdp`.", shapes_result=False)


@group
class Solving:
    connected: bool = setting(False, "Each class is an object near its strokes.", needs=LABELLED)
    scores: Source = setting(None, "Another classifier's probabilities: a file or a folder.", shapes_result=False)
    priors: Source = setting(None, "An atlas, one band a class, that multiplies the prior.", shapes_result=False)
    smoothness: Annotated[float, within(0, 1000)] = setting(
        1.0, "Multiplies the estimated smoothing: above 1 for smoother regions."
    )
    solver: Literal["fast", "gem"] = setting("fast", "The tuned solver, or the paper's own.")
    levels: Annotated[int, within(1, 5)] | None = setting(None, "Wavelet levels.")
    wavelet: Annotated[str, WAVELET] = setting("haar", "gem: an orthogonal PyWavelets family.", needs=GEM)
    decimated: bool = setting(False, "gem: use the decimated transform.", needs=GEM)
    threshold: Annotated[float | str, THRESHOLD] = setting(
        "bayesshrink", "gem: the Laplacian prior's lambda.", needs=GEM
    )
    inner: Annotated[int, within(1, 1000)] = setting(4, "gem: passes for each E-step, the paper's r.", needs=GEM)
    epsilon: Annotated[float, within(0, 1)] = setting(
        0.001, "gem: stop when probabilities change by less than this on average.", needs=GEM
    )
    iterations: Annotated[int, within(1, 100_000)] = setting(50, "gem: the most E-steps.", needs=GEM)
