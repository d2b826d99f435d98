"""What a job takes in memory, and so how many threads and processes fit. None of this changes a label."""

import math
from collections.abc import Sequence
from dataclasses import replace

from segtool.batch.plan import Job
from segtool.errors import SegtoolError
from segtool.image.tiles import BlockPlan, plan_blocks
from segtool.io.read import IN_MEMORY, WORKING_BYTES, Opened
from segtool.methods.result import Segmentation
from segtool.models.model import Model
from segtool.runtime.machine import OVERHEAD, memory_budget, usable_cores
from segtool.runtime.workers import Workers
from segtool.settings import HDP, Settings

MIB = 2**20
THREAD_BYTES = 150 * MIB  # while fitting, whose sample is of a bounded size
ALLOWANCE = 96 * MIB  # the part of OVERHEAD that is for a block, so that the smallest budgets run an ordinary image
USUAL_CLASSES = 8  # until the fit has counted them


def _classes(settings: Settings, model: Model | None) -> int:
    if model or isinstance(settings.classes, tuple):
        return len(model.classes if model else settings.classes)
    return settings.classes or USUAL_CLASSES


def threads(settings: Settings, each: int = THREAD_BYTES) -> int:
    """How many workers that each need so many bytes fit within --jobs and --memory."""
    return max(min(settings.jobs or usable_cores(), memory_budget(settings.memory) // each), 1)


def processes(jobs: Sequence[Job], settings: Settings, model: Model | None) -> int:
    """How many of the largest of `jobs` fit side by side."""
    classes = _classes(settings, model)
    largest = max((job.pixels * (4 * job.bands + 4 * classes + WORKING_BYTES) for job in jobs), default=0)
    return min(threads(settings, OVERHEAD + THREAD_BYTES + largest), len(jobs))


def _held(image: Opened, classes: int, budget: int) -> int:
    """What stays from the first block to the last: pixels or a cache of chunks, and results that are not spooled."""
    scene, probabilities = image.scene, 4 * classes * image.scene.pixels
    if image.streamed:
        return min(budget, IN_MEMORY * 2) // 4
    stored = math.prod(scene.array.shape) * scene.array.dtype.itemsize
    return stored + 4 * scene.pixels + probabilities * (probabilities <= min(IN_MEMORY, budget // 4))


def _blocks_that_fit(image: Opened, block: BlockPlan, classes: int, command: str, settings: Settings) -> int:
    """How many blocks can be in work at once. Refuses if none can."""
    budget, bands = memory_budget(settings.memory), image.scene.bands
    scatter = 8 * classes * bands**2 * ("report" in settings.write or command == HDP)
    room = budget + ALLOWANCE - _held(image, classes, budget)
    # A block's scatter matrices wait beside the next one's; the report's are also Python floats, and text.
    each, report = block.working_bytes + 4 * scatter, 12 * scatter
    if (short := max(each, report) - room) > 0:
        advice = "raise --memory" if settings.memory else "give the job more memory"
        advice += ", or choose fewer --bands" * (bands > classes) + ", or leave report out of --write" * (report > each)
        raise SegtoolError(
            f"{bands} band(s) and {classes} classes need about {(budget + 2 * short) // MIB} MiB, "
            f"but the budget is {budget // MIB} MiB; {advice}"
        )
    return room // each


def check_room(image: Opened, command: str, settings: Settings, model: Model | None) -> None:
    """Before any pixel is read, as far as the settings tell."""
    known = model or settings.classes
    classes, features = _classes(settings, model) if known else 1, model.features.dimensions if model else 0
    block = plan_blocks(image.scene.extent, image.scene.bands, classes, features, model.halo if model else 0)
    _blocks_that_fit(image, block, classes, command, settings)


def for_labelling(workers: Workers, image: Opened, fitted: Segmentation, command: str, settings: Settings) -> Workers:
    blocks = _blocks_that_fit(image, fitted.block, len(fitted.classes), command, settings)
    return workers if workers.executor else replace(workers, count=min(workers.count, blocks))  # a cluster has its own
