"""What each preset spends on a detector. A `Plan` fits that to the data."""

from dataclasses import dataclass, replace

from cvsdk.core.terms import Preset


@dataclass(frozen=True)
class HeadRecipe:
    widths: tuple[int, ...]
    rate: float
    dropout: float
    on_objects: int
    """How many patches of a step lie on objects."""
    anywhere: int
    hard: int
    """How many are background that has fooled the head before."""


@dataclass(frozen=True)
class Recipe:
    finder: HeadRecipe
    refiner: HeadRecipe
    views: int
    """How many views to learn from, unless there are more images than that."""
    steps: int
    """How many steps to take. Large datasets get more, in proportion."""
    min_steps: int
    small_object_cells: float
    """How many cells across a small object should be."""
    min_cells: int
    max_cells: int
    """The longest side of the grid, were it square."""


_EDGE = Recipe(
    HeadRecipe((32, 128, 96), rate=3e-3, dropout=0.25, on_objects=96, anywhere=112, hard=48),
    HeadRecipe((32, 256, 128), rate=3e-3, dropout=0.25, on_objects=64, anywhere=48, hard=16),
    views=1500,
    steps=2400,
    min_steps=1200,
    small_object_cells=1.1,
    min_cells=16,
    max_cells=36,
)
RECIPES: dict[Preset, Recipe] = {
    # Features that were not pretrained repay little more.
    "tiny": Recipe(
        HeadRecipe((16, 64, 64), rate=1e-2, dropout=0.05, on_objects=48, anywhere=48, hard=24),
        HeadRecipe((12, 64, 64), rate=8e-3, dropout=0.05, on_objects=48, anywhere=12, hard=4),
        views=100,
        steps=400,
        min_steps=400,
        small_object_cells=1.6,
        min_cells=16,
        max_cells=28,
    ),
    "edge": _EDGE,
    "accurate": replace(
        _EDGE,
        finder=replace(_EDGE.finder, widths=(64, 192, 128)),
        refiner=replace(_EDGE.refiner, widths=(48, 256, 128)),
        views=1000,
        steps=4000,
        min_steps=1600,
        small_object_cells=1.8,
        min_cells=20,
    ),
}
