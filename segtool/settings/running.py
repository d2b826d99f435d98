"""Settings for how a run goes, and the machines that it uses. None of them shapes a result."""

import re
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from segtool.settings.declare import Kind, group, setting, within
from segtool.settings.values import SOME, File

steering = partial(setting, shapes_result=False)


def _bytes(value: Any) -> int:
    match = re.fullmatch(r"([\d.]+)\s*([kmgt]?)i?b?", str(value).strip().lower())
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0


SIZE = Kind(Annotated[int, Meta(ge=2**20)], "a size from 1M up, such as 800M or 2G", "SIZE", _bytes)
ADDRESS = Kind(Annotated[str, SOME], "an address", "ADDRESS")


@group
class Running:
    output: File = steering(None, "The results folder (default segtool-out); for train, the model file.", "-o")
    jobs: Annotated[int, within(1, 4096)] | None = steering(None, "Cores to use in all; default all.", "-j")
    memory: Annotated[int, SIZE] | None = steering(None, "Memory budget, such as 2G; default what is free.")
    overwrite: bool = steering(False, "Replace files from another source or another program.")
    dry_run: bool = steering(False, "Show how each file would be read and where it would go.")
    quiet: bool = steering(False, "Print only failures.", "-q")
    verbose: bool = steering(False, "Print a line for each file.", "-v")


@group
class Batching:
    scheduler: Annotated[str | None, ADDRESS] = steering(None, "Run on the Dask cluster at this address.")
    resume: bool = steering(False, "Skip inputs whose results are complete and current.")
