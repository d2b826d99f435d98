"""Settings of the samplers, dp-mrf and hdp."""

from typing import Annotated, Any, Literal

from segtool.settings.declare import Kind, Needs, group, is_word, kind_of, listed, record, setting, within
from segtool.settings.values import EACH_BAND, POSITIVE, SOME, File, Positive, numbers, path


def _groups(value: Any) -> Any:
    if is_word(value, "image", "folder"):
        return value.strip().lower()
    return tuple(map(str, listed(value))) if isinstance(value, list | tuple) or hasattr(value, "shape") else path(value)


_PRIOR_KEYS = {"mean": EACH_BAND, "strength": POSITIVE, "dof": POSITIVE, "scale": POSITIVE}
PRIOR = Kind(Any, "a mapping of mean, strength, dof and scale", "YAML", lambda value: record(value, _PRIOR_KEYS))
NEIGHBOURS = Kind(Literal[4, 8], "4 or 8", "4|8", kind_of(Annotated[int, within(4, 8)]).parse)
DELTAS = Kind(Annotated[tuple[Annotated[float, within(0, 100)], ...], SOME], "numbers from 0 to 100", "X,...", numbers)
GROUPS = Kind(Any, "image, folder or a CSV file", "image|folder|FILE.csv", _groups, ("image", "folder"))
SAMPLED = Needs("classes that this run fits, not --model", lambda s: s.model is None)
PIXELS = Needs("pixel sites; drop --sites superpixels", lambda s: s.sites != "superpixels")
FITTED_PIXELS = Needs(f"{SAMPLED.text}, on {PIXELS.text}", lambda s: SAMPLED.met(s) and PIXELS.met(s))


def _sampled(default: Any, help: str) -> Any:
    return setting(default, help, needs=SAMPLED)


@group
class Sampling:
    sites: Literal["pixels", "superpixels"] | None = _sampled(None, "What carries a label.")
    detail: Annotated[float, within(0.01, 100)] = _sampled(1.0, "Above 1 for more classes, below for fewer.")
    chains: Annotated[int, within(1, 64)] = _sampled(1, "Chains; two or more start from one class and from many.")
    start: Literal["one", "many"] | None = _sampled(None, "Classes that a chain starts with; auto is a quick fit's.")
    neighbours: Annotated[int, NEIGHBOURS] | None = setting(None, "A pixel's neighbours; voxels have 6.", needs=PIXELS)
    alpha: Positive | None = _sampled(None, "The concentration; in hdp, each group's.")
    beta: Annotated[float, within(0, 1000)] | None = setting(None, "Potts weight of an agreeing pair.")
    delta: Annotated[Any, DELTAS.or_auto()] = _sampled(None, "Bond strength, or a list to cycle through.")
    size_weight: Annotated[float, within(0, 1)] | None = _sampled(
        None, "Power on the reward for large classes; 1 is the published model."
    )
    temper: Positive | None = _sampled(None, "Power on each pixel's likelihood.")
    prior: Annotated[dict[str, Any] | None, PRIOR] = setting(
        None, "Pixel classes' prior: {mean, strength, dof, scale}.", needs=FITTED_PIXELS
    )
    sweeps: Annotated[int, within(1, 10**7)] | None = _sampled(None, "Sweeps kept; auto runs until the chains agree.")
    burn_in: Annotated[int, within(0, 10**7)] | None = _sampled(None, "Sweeps discarded first.")


@group
class Sharing:
    gamma: Positive | None = _sampled(None, "The top level's concentration.")
    groups: Annotated[Any, GROUPS] = setting("image", "Which images have class shares in common.")
    save_model: File = setting(None, "Save the shared classes as a .segmodel file.", shapes_result=False)
