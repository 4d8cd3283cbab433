"""What a quantized export says that its rounding cost."""

import json
from dataclasses import asdict, dataclass

KEY = "cvsdk.quantization"
"""The key in the ONNX metadata. The entry is part of the model card's format."""


@dataclass(frozen=True)
class Quantization:
    """One figure of an `Evaluation`, on the same `images`, with float and with 8-bit arithmetic."""

    metric: str
    before: float
    after: float
    images: int

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def __str__(self) -> str:
        return f"In 8 bits, {self.metric} is {self.after:.3f} on {self.images} images. It was {self.before:.3f}."
