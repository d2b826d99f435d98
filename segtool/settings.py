"""Every setting, declared once. Options, config checks, Python keywords and docs/settings.md come from here."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from segtool import values
from segtool.errors import UsageError
from segtool.values import Kind, choice, choices, integer, number, or_auto

WAVELET, DP, HDP, TRAIN = "wavelet-em", "dp-mrf", "hdp", "train"
SEGMENTING, SAMPLING, FITTING = (WAVELET, DP, HDP), (DP, HDP), (WAVELET, TRAIN)
EVERY = (*SEGMENTING, TRAIN)
OUTPUTS = ("labels", "probs", "overlay", "report")
FEATURES = ("raw", "colour", "texture", "spectral", "contrast", "log", "context")


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    commands: tuple[str, ...]
    help: str
    short: str = ""
    shapes_result: bool = True  # false for what only steers the run, and for files, whose content counts instead


def setting(default: Any, kind: Kind, commands: tuple[str, ...], text: str, **more: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(kind, commands, text, **more)})


def steering(default: Any, kind: Kind, commands: tuple[str, ...], text: str, short: str = "") -> Any:
    return setting(default, kind, commands, text, short=short, shapes_result=False)


@dataclass(frozen=True)
class Settings:
    """None stands for `auto`, or for a file that is not given."""

    classes: Any = setting(
        None, values.CLASSES, FITTING, "How many classes to find; in a config, or a list of known classes.", short="-k"
    )
    labels: Any = steering(None, values.SOURCE, FITTING, "Strokes or an index map: a file, or a folder of partners.")
    unlabelled: Any = setting(
        None, values.UNLABELLED, FITTING, "The value or colour that means no label; `none` makes 0 a class."
    )
    connected: bool = setting(False, values.FLAG, (WAVELET,), "Each class is an object near its strokes.")
    model: Any = steering(None, values.SOURCE, (WAVELET, HDP), "Apply a .segmodel file from `train` or `hdp`.")
    scores: Any = steering(None, values.SOURCE, (WAVELET,), "Another classifier's probabilities: a file or a folder.")
    class_model: str | None = setting(
        None,
        or_auto(choice("gaussian", "mixture", "kde", "logistic", "forest")),
        FITTING,
        "How a class is described.",
    )
    smoothness: float = setting(1.0, number(0, 1000), (WAVELET,), "Above 1 for smoother regions, below for finer ones.")
    solver: str = setting("fast", choice("fast", "gem"), (WAVELET,), "The tuned solver, or the paper's own.")
    levels: int | None = setting(None, or_auto(integer(1, 5)), (WAVELET,), "Wavelet levels.")
    wavelet: str = setting("haar", values.WAVELET, (WAVELET,), "gem: an orthogonal PyWavelets family.")
    decimated: bool = setting(False, values.FLAG, (WAVELET,), "gem: use the decimated transform.")
    threshold: Any = setting("bayesshrink", values.THRESHOLD, (WAVELET,), "gem: the Laplacian prior's lambda.")
    inner: int = setting(4, integer(1, 1000), (WAVELET,), "gem: passes for each E-step, the paper's r.")
    epsilon: float = setting(
        0.001, number(0, 1), (WAVELET,), "gem: stop when probabilities change by less than this on average."
    )
    iterations: int = setting(50, integer(1, 100_000), (WAVELET,), "gem: the most E-steps.")

    sites: str | None = setting(None, or_auto(choice("pixels", "superpixels")), SAMPLING, "What carries a label.")
    detail: float = setting(1.0, number(0.01, 100), SAMPLING, "Above 1 for more classes, below for fewer.")
    chains: int = setting(1, integer(1, 64), SAMPLING, "Chains to run; two or more give a convergence diagnostic.")
    groups: Any = setting("image", values.GROUPS, (HDP,), "Which images have class shares in common.")
    save_model: Any = steering(None, values.PATH, (HDP,), "Save the shared classes as a .segmodel file.")
    neighbours: int | None = setting(None, or_auto(values.NEIGHBOURS), SAMPLING, "A pixel's neighbours; voxels have 6.")
    alpha: float | None = setting(None, or_auto(values.POSITIVE), SAMPLING, "The concentration; in hdp, each group's.")
    gamma: float | None = setting(None, or_auto(values.POSITIVE), SAMPLING, "hdp only: the top level's concentration.")
    beta: float | None = setting(None, or_auto(number(0, 1000)), SAMPLING, "Potts weight of an agreeing pair.")
    delta: Any = setting(None, or_auto(values.DELTAS), SAMPLING, "Bond strength, or a list to cycle through.")
    size_weight: float | None = setting(
        None, or_auto(number(0, 1)), SAMPLING, "Power on the reward for large classes; 1 is the published model."
    )
    temper: float | None = setting(None, or_auto(values.POSITIVE), SAMPLING, "Power on each pixel's likelihood.")
    prior: Any = setting(None, values.PRIOR, SAMPLING, "Pixel classes' prior: {mean, strength, dof, scale}.")
    sweeps: int | None = setting(None, or_auto(integer(1, 10**7)), SAMPLING, "Sweeps kept after burn-in.")
    burn_in: int | None = setting(None, or_auto(integer(0, 10**7)), SAMPLING, "Sweeps discarded first.")

    features: Any = setting(None, or_auto(choices(*FEATURES)), EVERY, "What is observed at each pixel.")
    axes: str | None = setting(None, or_auto(values.AXES), EVERY, "Override the file's axes: YXC, CYX, ZYX, TYX...")
    spacing: Any = setting(None, or_auto(values.SPACING), EVERY, "Override the file's voxel size, as z,y,x.")
    mask: Any = steering(None, values.SOURCE, EVERY, "Leave out pixels where this is 0: a file or a folder.")
    nodata: float | None = setting(None, values.NODATA, EVERY, "Leave out pixels of this value.")
    seed: int = setting(0, integer(0, 2**32 - 1), EVERY, "Seed of every random choice.")

    output: Any = steering(
        None, values.PATH, EVERY, "The results folder (default segtool-out); for train, the model file.", "-o"
    )
    write: tuple[str, ...] = steering(OUTPUTS, choices(*OUTPUTS), SEGMENTING, "The outputs to compute and write.")
    labels_format: str | None = steering(None, or_auto(choice("png", "tif")), SEGMENTING, "The label file's type.")
    jobs: int | None = steering(None, or_auto(integer(1, 4096)), EVERY, "Cores to use in all; default all.", "-j")
    memory: int | None = steering(None, or_auto(values.SIZE), EVERY, "Memory budget, such as 2G; default what is free.")
    scheduler: str | None = steering(None, values.ADDRESS, SEGMENTING, "Run on the Dask cluster at this address.")
    overwrite: bool = steering(False, values.FLAG, EVERY, "Replace files from another source or another program.")
    resume: bool = steering(False, values.FLAG, SEGMENTING, "Skip inputs whose results are complete and current.")
    dry_run: bool = steering(False, values.FLAG, EVERY, "Show how each file would be read and where it would go.")
    quiet: bool = steering(False, values.FLAG, EVERY, "Print only failures.", "-q")
    verbose: bool = steering(False, values.FLAG, EVERY, "Print a line for each file.", "-v")

    def as_dict(self, command: str, result_only: bool = False) -> dict[str, Any]:
        """Plain values that a config accepts."""
        chosen = {name: d for name, d in declarations(command).items() if d.shapes_result or not result_only}
        return {name: d.kind.show(getattr(self, name)) for name, d in chosen.items()}


def declarations(command: str | None = None) -> dict[str, Declaration]:
    declared = {entry.name: entry.metadata["declaration"] for entry in fields(Settings)}
    return {name: d for name, d in declared.items() if command is None or command in d.commands}


def checked(command: str, given: Mapping[Any, Any]) -> dict[str, Any]:
    """`given` with canonical keys and parsed values. An empty value stands for the default."""
    known, parsed = declarations(command), {}
    for key, value in given.items():
        name = values.canonical(key)
        name = "classes" if name == "k" else name
        if name in parsed:
            raise UsageError(f"'{name}' is given twice; keep one")
        if name not in known:
            if other := declarations().get(name):
                raise UsageError(f"'{key}' is a setting of {' and '.join(other.commands)}, not of {command}")
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            raise UsageError(f"unknown setting '{key}'; did you mean '{nearest}'?")
        parsed[name] = getattr(Settings, name) if value is None else known[name].kind.read(name, value)
    return parsed


def resolve(command: str, given: Mapping[Any, Any]) -> Settings:
    settings = Settings(**checked(command, given))
    _refuse_conflicts(command, settings)
    return settings


def _refuse_conflicts(command: str, settings: Settings) -> None:
    listed, labelled = isinstance(settings.classes, tuple), settings.labels is not None
    sources = {"--model": settings.model, "--scores": settings.scores, "-k (classes)": settings.classes}
    named = [name for name, value in sources.items() if value is not None]
    fixed = listed or settings.model is not None or settings.scores is not None
    learns = settings.features not in (None, ("raw",)) or settings.class_model not in (None, "gaussian")
    refusals = {
        f"{' and '.join(named)} each set the classes; give one": len(named) > 1,
        "--connected needs strokes; give --labels": settings.connected and not labelled,
        "these classes are fixed, so --features and --class-model cannot apply; drop them": fixed and learns,
        "--model and --save-model cannot be combined; give one": settings.model is not None and settings.save_model,
        "train learns its classes; give --labels or -k, not a list": command == TRAIN and listed,
        f"--class-model {settings.class_model} learns from examples; give --labels": (
            settings.class_model in ("logistic", "forest") and not labelled
        ),
        "prior describes pixel classes; drop it or use --sites pixels": settings.prior
        and settings.sites == "superpixels",
        "prior is in the image's units, so it needs --features raw": settings.prior and learns,
    }
    for message, applies in refusals.items():
        if applies:
            raise UsageError(message)
