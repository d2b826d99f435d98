"""What `train` tells of its fit: what it chose, and how well that labels what it was not shown."""

from collections.abc import Iterator, Mapping
from typing import Any


def _words(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key.replace('_', ' ')} {_words(item)}" for key, item in value.items() if item is not None)
    if isinstance(value, list | tuple):
        return " + ".join(map(_words, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _validation(scores: Mapping[str, Any]) -> Iterator[str]:
    yield f"Accuracy {scores['accuracy']:.3f} on {scores['left_out']} left out, in {scores['folds']} folds"
    titles = [f"{entry['id']} {entry['name'] or ''}".strip() for entry in scores["classes"]]
    width = max(map(len, ["class", *titles]))
    yield f"  {'class':{width}}  accuracy    IoU"
    for title, entry in zip(titles, scores["classes"], strict=True):
        judged = entry["accuracy"] is not None and entry["iou"] is not None
        figures = f"{entry['accuracy']:8.3f}  {entry['iou']:.3f}" if judged else "too few strokes to judge"
        yield f"  {title:{width}}  {figures}"


def account(details: Mapping[str, Any]) -> Iterator[str]:
    yield from details.get("notes", ())
    chosen = {key: details.get(key) for key in ("features", "class_model")} | details.get("used", {})
    yield f"Used {_words(chosen)}"
    if details.get("validation"):
        yield from _validation(details["validation"])
