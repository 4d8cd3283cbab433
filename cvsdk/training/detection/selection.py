"""The end of a detector's graph: from every cell's guess to a short list of boxes."""

from typing import NamedTuple

import numpy as np

from cvsdk.training.graph import Array, Graph, Tensor

MAX_CANDIDATES = 2000
MIN_CANDIDATE_LOGIT = -3.5
MAX_LOGIT = 30.0
MAX_DETECTIONS = 300
MIN_SCORE = 0.002
NMS_IOU = 0.65
FADE = 0.4
"""A box's score fades by the exponential of its squared overlap with a better box, over this."""
VOTE_IOU = 0.6


class Found(NamedTuple):
    """Boxes [n, 4] with their classes [n] and logits [n]. There is always one, as runtimes trip over empty tensors."""

    boxes: Tensor
    classes: Tensor
    logits: Tensor


def candidates(graph: Graph, boxes: Tensor, logits: Tensor, shape: tuple[int, int]) -> Found:
    """The likeliest pairs of a cell and a class. `shape` is that of `logits`."""
    cells, classes = shape
    limit = min(MAX_CANDIDATES, cells * classes)
    best, index = _best(graph, graph.op("Reshape", logits, [-1]), MIN_CANDIDATE_LOGIT, limit)
    return Found(graph.op("Gather", boxes, graph.op("Div", index, classes)), graph.op("Mod", index, classes), best)


def merge(graph: Graph, found: Found) -> Found:
    """Non-maximum suppression within each class. Each survivor moves to the mean of the boxes that agree with it."""
    apart = _apart(graph, found)
    scores = graph.op("Sigmoid", found.logits)
    batch = graph.op("Unsqueeze", apart, [0]), graph.op("Unsqueeze", scores, [0, 1])
    kept = graph.op("Gather", graph.op("NonMaxSuppression", *batch, [MAX_DETECTIONS], [NMS_IOU]), 2, axis=1)

    agreement = graph.op("Relu", graph.op("Sub", _iou(graph, graph.op("Gather", apart, kept), apart), VOTE_IOU))
    votes = graph.op("Mul", agreement, scores)
    total = graph.op("Add", graph.op("ReduceSum", votes, [1]), 1e-20)
    voted = graph.op("Div", graph.op("MatMul", votes, found.boxes), total)
    return Found(voted, graph.op("Gather", found.classes, kept), graph.op("Gather", found.logits, kept))


def soften(graph: Graph, found: Found) -> Found:
    """Doubt the boxes, given best first, that overlap a better one of their class. In a crowd they may yet be right."""
    apart = _apart(graph, found)
    overlap = graph.op("ReduceMax", graph.op("Trilu", _iou(graph, apart, apart), 1), axes=[0], keepdims=0)
    fade = graph.op("Exp", graph.op("Div", graph.op("Mul", overlap, overlap), FADE))
    # Dividing a score by `fade`, in terms of the odds against it.
    against = graph.op("Exp", graph.op("Clip", graph.op("Neg", found.logits), -MAX_LOGIT, MAX_LOGIT))
    against = graph.op("Add", graph.op("Mul", fade, against), graph.op("Sub", fade, 1.0))
    logits, order = _best(graph, graph.op("Neg", graph.op("Log", against)), -np.inf, MAX_DETECTIONS)
    return Found(graph.op("Gather", found.boxes, order), graph.op("Gather", found.classes, order), logits)


def publish(graph: Graph, found: Found, slope: float, offsets: Array) -> list[Tensor]:
    """Calibrate the scores and name the model's outputs, best first."""
    logits = graph.op("Add", graph.op("Mul", found.logits, slope), graph.op("Gather", offsets, found.classes))
    scores, order = _best(graph, graph.op("Sigmoid", logits), MIN_SCORE, MAX_DETECTIONS)
    boxes = graph.op("Clip", graph.op("Gather", found.boxes, order), 0.0, 1.0)
    classes = graph.op("Gather", found.classes, order)
    return [
        graph.named("boxes", graph.op("Unsqueeze", boxes, [0]), np.float32, [1, "n", 4]),
        graph.named("classes", graph.op("Unsqueeze", classes, [0]), np.int64, [1, "n"]),
        graph.named("scores", graph.op("Unsqueeze", scores, [0]), np.float32, [1, "n"]),
    ]


def _apart(graph: Graph, found: Found) -> Tensor:
    """Moving each class's boxes to a place of their own lets one pass serve them all."""
    return graph.op("Add", found.boxes, graph.op("Unsqueeze", graph.op("Cast", found.classes, to=1), [1]))


def _best(graph: Graph, values: Tensor, floor: float, limit: int) -> list[Tensor]:
    """The values above `floor`, from one to `limit` of them, in falling order, and their indices."""
    count = graph.op("ReduceSum", graph.op("Cast", graph.op("Greater", values, floor), to=1))
    return graph.ops("TopK", 2, values, graph.op("Cast", graph.op("Clip", count, 1.0, float(limit)), to=7))


def _iou(graph: Graph, first: Tensor, second: Tensor) -> Tensor:
    def area(left: Tensor, top: Tensor, right: Tensor, bottom: Tensor) -> Tensor:
        width, height = graph.op("Sub", right, left), graph.op("Sub", bottom, top)
        return graph.op("Mul", graph.op("Relu", width), graph.op("Relu", height))

    rows = graph.ops("Split", 4, first, axis=1)
    columns = graph.ops("Split", 4, graph.op("Transpose", second), axis=0)
    shared = area(*map(graph.op, ("Max", "Max", "Min", "Min"), rows, columns))
    union = graph.op("Sub", graph.op("Add", area(*rows), area(*columns)), shared)
    return graph.op("Div", shared, graph.op("Add", union, 1e-12))
