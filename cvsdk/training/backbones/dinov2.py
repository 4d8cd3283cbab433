"""DINOv2, a vision transformer that knows what things are, beside MobileNetV3, which sees where they end."""

from dataclasses import replace
from functools import partial

import numpy as np

from cvsdk.training.backbones import mobilenet_v3
from cvsdk.training.backbones.backbone import Features, Size, Summary, normalised
from cvsdk.training.graph import Array, Graph, Tensor
from cvsdk.training.weights import Weights

SMALL_WEIGHTS = Weights(
    "facebook/dinov2-small",
    revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
)
BASE_WEIGHTS = Weights(
    "facebook/dinov2-base",
    revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
)
PATCH, HEAD_WIDTH, LAYERS = 14, 64, 12
PRETRAINED_PATCHES = 37
NORM_EPSILON = 1e-6


def build(weights: Weights, graph: Graph, pixels: Tensor, size: Size) -> Features:
    convolved = mobilenet_v3.build(graph, pixels, size)
    # One patch for each cell of MobileNet's grid.
    columns, rows = (side // mobilenet_v3.BACKBONE.stride for side in size)
    smaller = graph.op("Resize", pixels, "", "", [1, 3, rows * PATCH, columns * PATCH], mode="linear")
    layers = DinoV2(weights, graph, smaller, columns, rows).layers
    wholes, patches = zip(*(graph.ops("Split", 2, x, [1, rows * columns]) for x in layers), strict=True)

    means = [graph.op("ReduceMean", x, axes=[0]) for x in patches[5::3]]
    objects, textures = convolved.summaries
    summaries = [
        Summary(wholes[-1], meaning=1, appearance=0.4),
        Summary(graph.op("Concat", *wholes[-4:-1], *means, axis=1), meaning=0, appearance=0.7),
        Summary(objects.vector, meaning=0.4, appearance=0.4),
        Summary(textures.vector, meaning=0.3, appearance=1),
    ]
    tokens = graph.op("Reshape", graph.op("Transpose", patches[-1]), [1, -1, rows, columns])
    return Features(summaries, convolved.maps | {1: graph.op("Concat", convolved.maps[1], tokens, axis=1)})


class DinoV2:
    """Adds the network to a graph. `layers` are its normalised tokens after each layer: the image's, then patches'."""

    def __init__(self, weights: Weights, graph: Graph, pixels: Tensor, columns: int, rows: int) -> None:
        self._graph, op = graph, graph.op
        self._weights = weights.load()
        self._width = self._weights["embeddings.cls_token"].size
        self.layers: list[Tensor] = []

        x = self._embed(pixels, columns, rows)
        for name in (f"encoder.layer.{index}" for index in range(LAYERS)):
            attended = self._attend(self._norm(x, f"{name}.norm1"), f"{name}.attention.attention")
            output = self._scaled(f"{name}.attention.output.dense", f"{name}.layer_scale1")
            x = op("Add", x, graph.integer_linear(attended, *output))
            hidden = graph.integer_linear(self._norm(x, f"{name}.norm2"), *self._parameters(f"{name}.mlp.fc1"))
            # GELU, in the form that ONNX Runtime fuses.
            hidden = op("Mul", op("Mul", hidden, op("Add", op("Erf", op("Div", hidden, 2**0.5)), 1.0)), 0.5)
            # A few tokens grow huge here, and on one 8-bit scale they would leave nothing of the others.
            peaks = op("ReduceMax", op("Abs", hidden), axes=[1])
            weight, bias = self._scaled(f"{name}.mlp.fc2", f"{name}.layer_scale2")
            mixed = op("Mul", graph.integer_linear(op("Div", hidden, peaks), weight, 0 * bias), peaks)
            x = op("Add", x, op("Add", mixed, bias))
            self.layers.append(self._norm(x, "layernorm"))

    def _embed(self, pixels: Tensor, columns: int, rows: int) -> Tensor:
        op = self._graph.op
        weight, bias = self._parameters("embeddings.patch_embeddings.projection")
        patches = op("Flatten", op("SpaceToDepth", normalised(self._graph, pixels), blocksize=PATCH), axis=2)
        whole, learned = np.split(self._weights["embeddings.position_embeddings"][0], [1])
        table = self._graph.packed(learned.T.reshape(-1, PRETRAINED_PATCHES, PRETRAINED_PATCHES))
        places = op("Resize", op("Unsqueeze", table, [0]), "", "", [1, self._width, rows, columns], mode="cubic")
        places = op("Add", op("Transpose", op("Flatten", places, axis=2)), bias)
        tokens = op("Gemm", patches, weight.transpose(2, 3, 1, 0).reshape(-1, self._width), places, transA=1)
        return op("Concat", self._weights["embeddings.cls_token"][0] + whole, tokens, axis=0)

    def _attend(self, x: Tensor, name: str) -> Tensor:
        op, count = self._graph.op, self._width // HEAD_WIDTH
        weights, biases = zip(*(self._parameters(f"{name}.{part}") for part in ("query", "key", "value")), strict=True)
        projected = self._graph.integer_linear(x, np.vstack(weights), np.hstack(biases))
        parts = self._graph.ops("Split", 3 * count, projected, axis=1)
        # One head at a time, so that its attention stays in the processor's cache.
        heads = [
            op("MatMul", op("Softmax", op("Gemm", query, key, transB=1, alpha=HEAD_WIDTH**-0.5)), value)
            for query, key, value in (parts[head::count] for head in range(count))
        ]
        return op("Concat", *heads, axis=1)

    def _scaled(self, name: str, scale_name: str) -> tuple[Array, Array]:
        """A linear layer's parameters, with its layer scale folded in."""
        (weight, bias), scale = self._parameters(name), self._weights[f"{scale_name}.lambda1"]
        return weight * scale[:, None], bias * scale

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return self._graph.op("LayerNormalization", x, *self._parameters(name), epsilon=NORM_EPSILON)

    def _parameters(self, name: str) -> tuple[Array, Array]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


SMALL, BASE = (
    replace(mobilenet_v3.BACKBONE, build=partial(build, weights), weights=(weights, mobilenet_v3.WEIGHTS))
    for weights in (SMALL_WEIGHTS, BASE_WEIGHTS)
)
