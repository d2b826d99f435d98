"""The commands that look at results: evaluate and report."""

from pathlib import Path

import click

from segtool.cli.console import say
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
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def evaluate(
    results: Path, truth: Path, unlabelled: str | None, match: str, axes: str | None, as_json: bool, as_csv: bool
) -> int:
    """Score label maps against the truth.

    RESULTS and TRUTH are files, or folders whose files pair by name.
    """
    if as_json and as_csv:
        raise UsageError("--json and --csv each set the format; give one")
    ignored = None if unlabelled is None else UNLABELLED.read("unlabelled", unlabelled)
    from segtool.io.atomic import json_text
    from segtool.review import evaluation, tables

    scores = evaluation.evaluate(results, truth, ignored, match, axes and AXES.read("axes", axes))
    click.echo(
        json_text(scores) if as_json else tables.scores_csv(scores) if as_csv else tables.scores_table(scores), nl=False
    )
    for note in scores["notes"] if not as_json else ():
        say(f"Note: {note}")
    for failure in scores["failures"]:
        say(f"Failed: {failure}")
    return int(bool(scores["failures"]))


@click.command()
@click.argument("results", type=PATH)
@click.option("--overwrite", is_flag=True, help="Replace an index.html or summary.csv from another program.")
def report(results: Path, overwrite: bool) -> int:
    """Write index.html and summary.csv for a results folder."""
    from segtool.review.report import write_report

    say(f"Open {write_report(results, overwrite)}")
    return 0
