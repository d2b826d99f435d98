"""Every setting, declared once. Options, config checks, Python keywords and docs/settings.md come from here.

A command takes the settings of the groups that its class lists.
"""

import difflib
import reprlib
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any, NamedTuple

from segtool.errors import UsageError
from segtool.settings.declare import Kind, Needs, canonical, group, kind_of
from segtool.settings.fitting import Applying, Learning, Observing, Solving
from segtool.settings.reading import Labelling, Reading
from segtool.settings.running import Batching, Running
from segtool.settings.sampling import Sampling, Sharing
from segtool.settings.writing import Writing

WAVELET, DP, HDP, TRAIN = "wavelet-em", "dp-mrf", "hdp", "train"


@group
class TrainSettings(Running, Reading, Observing, Labelling, Learning):
    pass


@group
class WaveletSettings(Running, Batching, Writing, Reading, Observing, Solving, Applying, Labelling, Learning):
    pass


@group
class DpSettings(Running, Batching, Writing, Reading, Observing, Sampling):
    pass


@group
class HdpSettings(Running, Batching, Writing, Reading, Observing, Applying, Sharing, Sampling):
    pass


@group
class Settings(
    Running, Batching, Writing, Reading, Observing, Sharing, Sampling, Solving, Applying, Labelling, Learning
):
    """None stands for `auto`, or for a file that is not given."""

    @property
    def fixed_classes(self) -> bool:
        return isinstance(self.classes, tuple) or self.model is not None or self.scores is not None

    def as_dict(self, command: str, result_only: bool = False) -> dict[str, Any]:
        """Plain values that a config accepts."""
        chosen = {name: d for name, d in declarations(command).items() if d.shapes_result or not result_only}
        return {name: d.kind.show(getattr(self, name)) for name, d in chosen.items()}


COMMANDS: dict[str, Any] = {WAVELET: WaveletSettings, DP: DpSettings, HDP: HdpSettings, TRAIN: TrainSettings}


class Declared(NamedTuple):
    kind: Kind
    help: str
    short: str
    shapes_result: bool
    needs: Needs | None


@cache
def declarations(command: str | None = None) -> dict[str, Declared]:
    entries = fields(COMMANDS[command] if command else Settings)
    return {entry.name: Declared(kind_of(entry.type), *entry.metadata["declaration"]) for entry in entries}


def commands_of(name: str) -> list[str]:
    return [command for command in COMMANDS if name in declarations(command)]


def option_name(key: str) -> str:
    return "--" + key.replace("_", "-")


def checked(command: str, given: Mapping[Any, Any]) -> dict[str, Any]:
    """`given` with canonical keys and parsed values, whichever command each is for. An empty value is the default."""
    known, parsed = declarations(), {}
    for key, value in given.items():
        name = canonical(key)
        name = "classes" if name == "k" else name
        if name in parsed:
            raise UsageError(f"'{name}' is given twice; keep one")
        if name not in known:
            nearest = difflib.get_close_matches(name[:80], declarations(command), n=1, cutoff=0)[0]
            raise UsageError(f"unknown setting {reprlib.repr(str(key))}; did you mean '{nearest}'?")
        parsed[name] = getattr(Settings, name) if value is None else known[name].kind.read(name, value)
    return parsed


def _is_default(name: str, value: Any) -> bool:
    default = getattr(Settings, name)
    return value is None if default is None else value == default


def _idle(command: str, given: Mapping[str, Any]) -> dict[str, str]:
    """The settings that can have no effect whatever the data, and why."""
    own, changed = declarations(command), [name for name, value in given.items() if not _is_default(name, value)]
    if foreign := [name for name in changed if name not in own]:
        return {name: f"it is a setting of {' and '.join(commands_of(name))}, not of {command}" for name in foreign}
    settings = Settings(**given)
    return {
        name: f"it needs {needs.text}" for name in changed if (needs := own[name].needs) and not needs.met(settings)
    }


def settle(command: str, typed: Mapping[str, Any], saved: Mapping[str, Any]) -> tuple[Settings, dict[str, str]]:
    """Checked values over a config's. An idle one is refused, but a config's is dropped, and returned with why."""
    given, dropped = {**saved, **typed}, {}
    while idle := _idle(command, given):  # dropping one can leave another idle
        for name, why in idle.items():
            if name in typed:
                raise UsageError(f"{option_name(name)} has no effect here: {why}")
            del given[name]
            dropped[name] = why
    settings = Settings(**given)
    _refuse_conflicts(command, settings)
    return settings, dropped


def resolve(command: str, given: Mapping[Any, Any]) -> Settings:
    return settle(command, checked(command, given), {})[0]


def _refuse_conflicts(command: str, settings: Settings) -> None:
    listed, labelled = isinstance(settings.classes, tuple), settings.labels is not None
    sources = {"--model": settings.model, "--scores": settings.scores, "-k (classes)": settings.classes}
    named = [name for name, value in sources.items() if value is not None]
    learns = settings.features not in (None, ("raw",)) or settings.class_model not in (None, "gaussian")
    refusals = {
        f"{' and '.join(named)} each set the classes; give one": len(named) > 1,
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
