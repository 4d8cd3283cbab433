"""How large a detector is and how long it trains: a preset's recipe, fitted to what is measured in the data."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cvsdk.training.backbones.backbone import Size
from cvsdk.training.detection.grid import Grid
from cvsdk.training.detection.recipes import RECIPES, Recipe
from cvsdk.training.job import Job

SMALL_PERCENTILE = 20
MAX_ASPECT = 2
MAX_VIEWS_EACH = 24
AMPLE_OBJECTS = 300
"""Fewer objects than this are learned in fewer steps."""
AMPLE_IMAGES = 1000
"""More images than this are learned in more steps."""


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    grid: Grid
    working_size: Size
    input_size: Size
    views_each: int
    steps: int

    @classmethod
    def of(cls, job: Job) -> "Plan":
        recipe = RECIPES[job.preset]
        cells = np.clip(recipe.small_object_cells / _small_object_side(job), recipe.min_cells, recipe.max_cells)
        aspect = np.exp(np.mean([np.log(np.divide(*sample.image.size)) for sample in job.samples[:200]]))
        aspect = aspect.clip(1 / MAX_ASPECT, MAX_ASPECT)
        grid = Grid(*(2 * round(cells * aspect**power / 2) for power in (0.5, -0.5)))
        working_size = grid.columns * job.backbone.stride, grid.rows * job.backbone.stride
        objects = sum(len(sample.annotations or ()) for sample in job.samples)
        step_share = max(min(objects / AMPLE_OBJECTS, 1), len(job.samples) / AMPLE_IMAGES)
        return cls(
            recipe,
            grid,
            working_size,
            input_size=(job.input_side, job.input_side) if job.input_side else working_size,
            views_each=min(max(round(recipe.views / len(job.samples)), 1), MAX_VIEWS_EACH),
            steps=max(recipe.min_steps, round(recipe.steps * step_share)),
        )


def _small_object_side(job: Job) -> float:
    """Of the smaller objects of the smallest class, as a share of the image's side."""
    areas = defaultdict(list)
    for sample in job.samples:
        for found in sample.annotations or ():
            if found.box:
                areas[found.label].append(found.box.area)
    return float(min(np.percentile(each, SMALL_PERCENTILE) for each in areas.values()) ** 0.5)
