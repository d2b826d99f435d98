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
from segtool.settings import DP, HDP, TRAIN, Settings

MIB = 2**20
THREAD_BYTES = 150 * MIB  # while fitting, whose sample is of a bounded size
ALLOWANCE = 96 * MIB  # the part of OVERHEAD that is for a block, so that the smallest budgets run an ordinary image
NETWORK_BYTES = 700 * MIB  # torch and the default network
USUAL_CLASSES = 8  # until the fit has counted them


def _classes(settings: Settings, model: Model | None) -> int:
    if model or isinstance(settings.classes, tuple):
        return len(model.classes if model else settings.classes)
    return settings.classes or USUAL_CLASSES


def uses_network(settings: Settings, model: Model | None) -> bool:
    return "pretrained" in (*(settings.features or ()), *(model.features.kinds if model else ()))


def threads(settings: Settings, each: int = THREAD_BYTES) -> int:
    """How many workers that each need so many bytes fit within --jobs and --memory."""
    return max(min(settings.jobs or usable_cores(), memory_budget(settings.memory) // each), 1)


def processes(jobs: Sequence[Job], command: str, settings: Settings, model: Model | None) -> int:
    """How many of the largest of `jobs` fit side by side."""
    classes, libraries = _classes(settings, model), OVERHEAD + NETWORK_BYTES * uses_network(settings, model)

    def need(job: Job) -> int:
        sites = min(job.pixels, 2**21) * (290 + 80 * min(job.bands, 6)) if command == DP else 0
        return job.pixels * (4 * job.bands + 4 * classes + WORKING_BYTES) + max(sites, ALLOWANCE)

    return min(threads(settings, libraries + max(map(need, jobs), default=0)), len(jobs))


def _held(image: Opened, classes: int, budget: int) -> int:
    """What stays from the first block to the last: pixels or a cache of chunks, and results that are not spooled."""
    scene, probabilities = image.scene, 4 * classes * image.scene.pixels
    if image.streamed:
        return min(budget, IN_MEMORY * 2) // 4 + scene.pixels * (classes + 6) // 4096  # and lists of blocks and tiles
    stored = math.prod(scene.array.shape) * scene.array.dtype.itemsize
    return stored + 4 * scene.pixels + probabilities * (probabilities <= min(IN_MEMORY, budget // 4))


def _how_many(need: int, image: Opened, classes: int, settings: Settings, remedy: str = "") -> int:
    """How many times `need` fits beside what the job holds. Refuses if not once."""
    budget, bands = memory_budget(settings.memory), image.scene.bands
    room = budget + ALLOWANCE - _held(image, classes, budget)
    if need > room:
        raise SegtoolError(
            f"{bands} band(s) and {classes} classes need at least {(budget + need - room) // MIB + 1} MiB of a budget "
            f"of {budget // MIB}; raise --memory{remedy}" + ", or choose fewer --bands" * (bands > classes)
        )
    return room // need


def _blocks_that_fit(image: Opened, block: BlockPlan, classes: int, command: str, settings: Settings) -> int:
    scatter = 8 * classes * image.scene.bands**2 * (command == HDP or ("report" in settings.write and command != TRAIN))
    if scatter:  # in the report, these are also Python floats and text
        _how_many(18 * scatter, image, classes, settings, ", or leave report out of --write")
    return _how_many(block.working_bytes + 4 * scatter, image, classes, settings)


def check_room(image: Opened, command: str, settings: Settings, model: Model | None) -> None:
    """Before any pixel is read, as far as the settings tell."""
    scene, classes = image.scene, _classes(settings, model)
    features, halo = (model.features.dimensions, model.halo) if model else (0, 0)
    if uses_network(settings, model):
        _how_many(NETWORK_BYTES + ALLOWANCE, image, classes, settings, ", or do without pretrained features")
    if not settings.fixed_classes:
        from segtool.fitting.sample import PIXELS, VALUES

        sample = min(scene.pixels, PIXELS, VALUES // scene.bands)
        _how_many(
            sample * (16 * scene.bands + 4 * classes + 100) + 128 * classes * scene.bands**2, image, classes, settings
        )
        if settings.labels and not settings.features:  # every kind of feature is tried
            features, halo = 40 + 8 * min(scene.bands, 20), 48
    block = plan_blocks(scene.extent, scene.bands, classes, features, (0, halo, halo))
    _blocks_that_fit(image, block, classes, command, settings)


def for_labelling(workers: Workers, image: Opened, fitted: Segmentation, command: str, settings: Settings) -> Workers:
    if workers.executor:  # a cluster's blocks take the memory of its own machines
        return workers
    blocks = _blocks_that_fit(image, fitted.block, len(fitted.classes), command, settings)
    return replace(workers, count=min(workers.count, blocks))
