"""A closer look at single boxes: features sampled on a lattice that is stretched over each."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from cvsdk.runtime.boxes import iou, sides
from cvsdk.training.detection import boxes
from cvsdk.training.detection.targets import assign
from cvsdk.training.detection.validation import HIT_IOU
from cvsdk.training.detection.views import Objects
from cvsdk.training.graph import Array, Graph, Tensor

LATTICE = 6
MARGIN = 0.22
"""How far the lattice reaches past the box, as a share of its sides."""
PRACTISED, NEAR_MISSES, MISTAKES = 24, 14, 7
"""How many regions of a view are practised on, and how many of those are at most of each kind."""
NEAR_JITTER, OTHER_JITTER = (0.05, 0.3), 0.1
IOU_RAMP = 0.3, 0.8


def sample(graph: Graph, maps: Sequence[Tensor], regions: Tensor) -> list[Tensor]:
    """For each [1, channels, rows, columns] map, the features [1, channels, n, taps] of the regions."""
    reach = (np.arange(LATTICE) + 0.5) / LATTICE * (1 + 2 * MARGIN) - MARGIN
    # A tap's x and y are mixtures of the region's edges.
    mixtures = np.array([[[1 - x, 0, x, 0], [0, 1 - y, 0, y]] for y, x in product(reach, repeat=2)]).reshape(-1, 4)
    taps = graph.op("Reshape", graph.op("Gemm", regions, 2 * mixtures.T, [-1.0]), [1, -1, LATTICE**2, 2])
    return [graph.op("GridSample", features, taps) for features in maps]


def as_taps(graph: Graph, sampled: Tensor) -> Tensor:
    """[1, channels, n, taps] to [n, taps, channels]."""
    return graph.op("Squeeze", graph.op("Transpose", sampled, perm=[0, 2, 3, 1]), [0])


def practice(objects: Objects, proposed: Array, known: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Regions of one view to learn from, and their targets.

    They are near misses of its `objects`, the first mistakes among the `proposed`, and `known` boxes moved anywhere.
    """
    rarity = np.bincount(objects.classes)[objects.classes] ** -0.5
    near = rng.choice(objects.boxes, NEAR_MISSES, p=rarity / rarity.sum()) if len(rarity) else objects.boxes
    mistakes = proposed[iou(proposed[:, None], objects.boxes).max(1, initial=0) < HIT_IOU][:MISTAKES]
    strays = sides(rng.choice(known, PRACTISED - len(near) - len(mistakes)))
    corners = rng.random(strays.shape) * (1 - strays)
    jitter = np.append(rng.uniform(*NEAR_JITTER, len(near)), np.full(PRACTISED - len(near), OTHER_JITTER))
    errors = rng.normal(size=(PRACTISED, 4)) * jitter[:, None] * (0.7, 0.7, 1, 1)
    regions = boxes.decode(errors, np.vstack([near, mistakes, np.hstack([corners, corners + strays])]))
    regions = np.hstack([regions[:, :2].clip(0, 0.999), regions[:, 2:].clip(0.001, 1)])
    overlap = iou(regions[:, None], objects.boxes)
    return regions.astype(np.float32), assign(regions, objects, np.interp(overlap, IOU_RAMP, (0, 1)))
