"""The commands that fit classes: wavelet-em, dp-mrf, hdp and train."""

import gc
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from segtool.cli.console import Bar, announce_compiling, say
from segtool.cli.options import parameters, settings_from
from segtool.errors import UsageError
from segtool.settings import DP, HDP, TRAIN, WAVELET, Settings, config

if TYPE_CHECKING:
    from segtool.batch.plan import Job
    from segtool.batch.store import Outcome

SUMMARIES = {
    WAVELET: "Segment each image under a wavelet prior.\n\nClasses come from -k, --labels, --model, --scores or a "
    "config; given none, it chooses their number.",
    DP: "Segment each image, and find its number of classes.\n\n"
    "A Dirichlet process with a Potts prior, sampled by Swendsen-Wang.",
    HDP: "Segment a collection with classes that its images share.\n\n"
    "The hierarchical form of dp-mrf: an id means the same in every image.",
    TRAIN: "Fit classes to many images, and save them for --model.\n\nGive --labels, or -k; and -o FILE.segmodel.",
}


def _title(job: Job) -> str:
    series = f".s{job.part.series + 1}"
    own = job.name.name.endswith(series) and not job.source.stem.endswith(series)
    return str(job.source) + f" (series {job.part.series + 1})" * own


def _show_plan(jobs: Sequence[Job], command: str, settings: Settings) -> int:
    from segtool.batch.outputs import fingerprint, is_current

    for job in jobs:
        line = job.summary + "".join(f", with {path}" for path in job.partner_files)
        if job.problem:
            line = f"would fail: {job.problem}"
        elif settings.resume and is_current(job, fingerprint(command, settings, job.content())):
            line += ", up to date"
        elif command != TRAIN:
            line += f" -> {', '.join(str(job.path(ending)) for ending in job.endings)}"
        click.echo(f"{_title(job)}: {line}")
    return int(any(job.problem for job in jobs))


def _tell(outcome: Outcome, settings: Settings) -> None:
    for note in () if settings.quiet else outcome.notes:
        say(f"{_title(outcome.job)}: {note}")
    if settings.verbose:
        took = "up to date" if outcome.skipped else f"{outcome.seconds:.2f} s"
        say(f"{_title(outcome.job)}: {outcome.job.summary}; {took}")


def _follow(outcomes: Iterable[Outcome], total: int, settings: Settings) -> int:
    quiet = settings.quiet
    bar, failures, skipped = Bar("file", quiet), [], 0
    try:
        for done, outcome in enumerate(outcomes, 1):
            bar(done, total)
            skipped += outcome.skipped
            if outcome.problem:
                failures.append(f"{_title(outcome.job)}: {outcome.problem}")
            else:
                _tell(outcome, settings)
    finally:  # a run that is cut short still lists its failures
        bar.close()
        for failure in failures:
            say(f"Failed: {failure}")
    if not quiet:
        tallies = {
            "segmented": total - skipped - len(failures),
            "skipped as up to date": skipped,
            "failed": len(failures),
        }
        say(f"{', '.join(f'{n} {what}' for what, n in tallies.items() if n)}; see {settings.output}")
    return int(bool(failures))


def _train(inputs: Sequence[Path], settings: Settings, config_file: Path | None) -> int:
    from segtool.batch.train import plan_training, train
    from segtool.cli.training import account

    jobs, unused = plan_training(inputs, settings, config_file)
    if unused and not settings.quiet:
        say(f"No labels, so not used: {', '.join(map(_title, unused))}")
    if settings.dry_run:
        return _show_plan(jobs, TRAIN, settings)
    for job in jobs if settings.verbose else ():
        say(f"{_title(job)}: {job.summary}")
    fit, notes = train(inputs, jobs, settings, Bar("step", settings.quiet))
    if not settings.quiet:
        for line in (*notes, *account(fit.details)):
            say(line)
        say(f"{len(fit.model.classes)} classes from {len(jobs)} image(s); saved {settings.output}")
    return 0


def _invoke(
    command: str,
    inputs: tuple[Path, ...],
    config_file: Path | None,
    assigned: tuple[str, ...],
    print_config: bool,
    **options: Any,
) -> int:
    settings = settings_from(command, config_file, assigned, options)
    quiet = settings.quiet
    if print_config:
        click.echo(config.dump(settings.as_dict(command)), nl=False)
        return 0
    if not inputs:
        raise UsageError(f"no input; give image files or folders, or see `segtool {command} --help`")
    gc.disable()  # collecting while the libraries load finds nothing, and costs a tenth of start-up
    from segtool.batch.run import plan, run_jobs
    from segtool.batch.store import Run
    from segtool.runtime.workers import compile_listeners

    gc.freeze()
    gc.enable()
    compile_listeners[:] = [] if quiet else [announce_compiling]
    if command == TRAIN:
        return _train(inputs, settings, config_file)
    jobs, run = plan(inputs, Run(command, settings), config_file)
    if command == HDP:
        from segtool.batch.collection import Collection

        execute = Collection(inputs, jobs, run, config_file).outcomes
    else:
        execute = partial(run_jobs, jobs, run)
    if settings.dry_run:
        return _show_plan(jobs, command, run.settings)
    return _follow(execute(Bar("step", quiet)), len(jobs), run.settings)


def commands() -> list[click.Command]:
    return [
        click.Command(name, params=list(parameters(name)), callback=partial(_invoke, name), help=summary)
        for name, summary in SUMMARIES.items()
    ]
