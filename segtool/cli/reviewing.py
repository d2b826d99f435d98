"""The commands that look at results: evaluate and report."""

from pathlib import Path

import click

from segtool.cli.console import Bar, say
from segtool.errors import UsageError
from segtool.settings.reading import AXES, UNLABELLED

PATH = click.Path(path_type=Path)


@click.command()
@click.argument("results", type=PATH)
@click.argument("truth", type=PATH)
@click.option(
    "--unlabelled",
    metavar=UNLABELLED.metavar,
    help="A truth value or colour to leave out; by default every value is a class.",
)
@click.option(
    "--match",
    type=click.Choice(["auto", "image", "collection", "none"], case_sensitive=False),
    default="auto",
    help="Pair ids with the truth's in each image, once for all, or not at all. auto follows their origin.",
)
@click.option("--axes", metavar="AXES", help="The axes of label maps whose files do not say.")
@click.option("--label-field", metavar="NAME", help="The column of a truth's polygons or points that holds the class.")
@click.option(
    "--objects/--no-objects",
    default=None,
    help="The truth has an id for each object, on a ground of 0. By default this is read from the truth.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Print each image's scores as CSV.")
@click.option("--confusion", is_flag=True, help="Print the confusion matrix as CSV.")
def evaluate(
    results: Path,
    truth: Path,
    unlabelled: str | None,
    match: str,
    axes: str | None,
    label_field: str | None,
    objects: bool | None,
    as_json: bool,
    as_csv: bool,
    confusion: bool,
) -> int:
    """Score label maps against the truth.

    RESULTS and TRUTH are files, or folders whose files pair by name.
    """
    formats = [name for name, given in (("--json", as_json), ("--csv", as_csv), ("--confusion", confusion)) if given]
    if formats[1:]:
        raise UsageError(f"{' and '.join(formats)} each set the format; give one")
    ignored = None if unlabelled is None else UNLABELLED.read("unlabelled", unlabelled)
    from segtool.io.atomic import json_text
    from segtool.review import evaluation, tables
    from segtool.review.truth import Reading

    reading = Reading(ignored, axes and AXES.read("axes", axes), label_field)
    scores = evaluation.evaluate(results, truth, reading, match, objects)
    writers = {"--json": json_text, "--csv": tables.scores_csv, "--confusion": tables.confusion_csv}
    click.echo((writers[formats[0]] if formats else tables.scores_table)(scores), nl=False)
    for name in scores["missing"] if as_csv or confusion else ():
        say(f"Note: the truth {name} has no result, and is not scored")
    for note in scores["notes"] if not as_json else ():
        say(f"Note: {note}")
    for failure in scores["failures"]:
        say(f"Failed: {failure}")
    return int(bool(scores["failures"]))


@click.command()
@click.argument("results", type=PATH)
@click.option("--overwrite", is_flag=True, help="Replace a page or table that another program made.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Cores to use; by default all.")
def report(results: Path, overwrite: bool, jobs: int | None) -> int:
    """Write index.html, summary.csv and objects.csv for a results folder."""
    from segtool.review.report import write_report

    page, problems = write_report(results, overwrite, jobs, Bar("result", quiet=False))
    for problem in problems:
        say(f"Note: {problem}")
    say(f"Open {page}")
    return 0
