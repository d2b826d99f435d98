"""Which true value each id of a label map stands for."""

from collections import defaultdict

from segtool.review.comparison import Comparison, Entry
from segtool.review.metrics import Table
from segtool.review.truth import COLOURED, named_value

SAME_COLOUR = 40  # a soft or compressed stroke's paint is known only so well


def _given_pairing(entry: Entry, comparison: Comparison) -> dict[int, int]:
    """Each id stands for itself, for the value that it had in the user's labels, or for its name or colour."""
    if entry.binary:
        return {0: 0, 1: 1}
    if comparison.names:
        return {each["id"]: named_value(each["name"]) for each in entry.classes if "name" in each}
    pairing = {found: found for found in comparison.table.found.tolist() if found or not entry.stamp}
    sources = {each["id"]: each.get("source", each["id"]) for each in entry.classes}
    pairing |= {class_id: source for class_id, source in sources.items() if isinstance(source, int)}
    painted = any(isinstance(source, str) for source in sources.values())
    if not painted and comparison.table.true.max() < COLOURED:
        return pairing
    alike = {}
    for value, colour in comparison.colours.items():
        gaps = {
            each["id"]: max(
                abs(a - b) for a, b in zip(bytes.fromhex(each["colour"][1:]), colour.to_bytes(3), strict=True)
            )
            for each in entry.classes
            if "colour" in each
        }
        if gaps and gaps[nearest := min(gaps, key=gaps.__getitem__)] <= SAME_COLOUR:
            alike[value] = gaps[nearest], nearest
    # Near-black values are the indices of a plain map, whatever paint resembles them.
    if any(comparison.colours[value] > 0x202020 or comparison.colours[value] % 0x010101 for value in alike):
        return {
            class_id: value for value, (_, class_id) in sorted(alike.items(), key=lambda pair: pair[1], reverse=True)
        }
    return pairing


def way_of(entry: Entry, match: str) -> str:
    if entry.binary:
        return "none"
    if match != "auto":
        return match
    return {"given": "none", "shared": "collection"}.get(entry.stamp.ids if entry.stamp else "", "image")


def pairings(entries: list[Entry], match: str) -> list[list[dict[int, int]]]:
    """From ids to true values, for each entry's each annotation."""
    no_label = 0 if any(entry.stamp for entry in entries) else None
    fits = [entry.stamp.fit if entry.stamp and match == "auto" else "" for entry in entries]
    tables: dict[str, list[Table]] = defaultdict(list)
    for entry, fit in zip(entries, fits, strict=True):
        if way_of(entry, match) == "collection":
            tables[fit] += [comparison.table for comparison in entry.comparisons]
    common = {fit: Table.total(own).best_pairing(no_label) for fit, own in tables.items()}

    def pairing(entry: Entry, fit: str, comparison: Comparison) -> dict[int, int]:
        if (way := way_of(entry, match)) == "none":
            return _given_pairing(entry, comparison)
        return common[fit] if way == "collection" else comparison.table.best_pairing(no_label)

    return [[pairing(entry, fit, each) for each in entry.comparisons] for entry, fit in zip(entries, fits, strict=True)]
