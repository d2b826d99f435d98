"""The part of an image, or of a collection, that class models are fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from segtool.image.scene import Patch, Scene
from segtool.image.tiles import Window


@dataclass
class Sample:
    """Windows of scenes, which `mosaic` lays one below another with a blank row between."""

    sources: list[int]
    windows: list[Window]
    patches: list[Patch]
    complete: bool  # the windows are all the frames of all the scenes

    def mosaic(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """One (..., z, y, x) array from one for each window."""
        if len(parts) == 1:
            return parts[0]
        depth, _, width = np.max([part.shape[-3:] for part in parts], axis=0)
        tops = np.cumsum([0, *(part.shape[-2] + 1 for part in parts)])
        sheet = np.zeros((*parts[0].shape[:-3], depth, tops[-1] - 1, width), np.result_type(*{p.dtype for p in parts}))
        for top, part in zip(tops, parts, strict=False):
            sheet[..., : part.shape[-3], top : top + part.shape[-2], : part.shape[-1]] = part
        return sheet

    @property
    def empty(self) -> bool:
        return not any(patch.valid.any() for patch in self.patches)


def everything(scenes: Sequence[Scene]) -> Sample:
    return read_sample(
        scenes, [(i, window) for i, scene in enumerate(scenes) for window in scene.frame_windows()], complete=True
    )


def read_sample(scenes: Sequence[Scene], places: list[tuple[int, Window]], complete: bool) -> Sample:
    patches = []
    for number, (i, window) in enumerate(places):
        patch = scenes[i].read(window)
        patches.append(patch if complete else Patch(patch.values.copy(), patch.valid))
        if len(scenes) > 1 and (number + 1 == len(places) or places[number + 1][0] != i):
            scenes[i].release()
    return Sample([i for i, _ in places], [window for _, window in places], patches, complete)
