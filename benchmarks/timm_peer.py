"""The usual alternative to cvsdk's classifier: fine-tuning the whole of the same backbone with timm."""

import time
from collections.abc import Iterable

import numpy as np
import timm
import torch

from benchmarks.measuring import Figures, latency, megabytes, quality
from cvsdk import Annotation, Dataset, Sample
from cvsdk.evaluation.evaluation import Evaluation

EPOCHS, BATCH, SIDE = 5, 32, 224


def measure(train: Dataset, test: Dataset, seed: int) -> Figures:
    """Images are decoded once, as cvsdk does."""
    torch.manual_seed(seed)
    start = time.perf_counter()
    model = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True, num_classes=len(train.labels))
    model = model.to(memory_format=torch.channels_last)
    # timm's own initialisation gives a head with few classes very large weights, which costs it epochs.
    torch.nn.init.zeros_(model.get_classifier().weight)
    images = _tensor(train, model.pretrained_cfg)
    truth = torch.tensor([train.labels.index(min(sample.labels)) for sample in train])
    batches = -(-len(train) // BATCH)
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=EPOCHS * batches)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(train)).tensor_split(batches):
            shown = torch.where(torch.rand(len(batch), 1, 1, 1) < 0.5, images[batch], images[batch].flip(-1))
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(
                model(shown.to(memory_format=torch.channels_last)), truth[batch]
            ).backward()
            optimiser.step()
            schedule.step()
    costs = {"Training, s": time.perf_counter() - start, "Peak, MB": megabytes()}

    with torch.no_grad():
        scores = model.eval()(_tensor(test, model.pretrained_cfg)).softmax(1).tolist()
        costs["Latency, ms"] = latency(lambda path: model(_tensor([Sample(path)], model.pretrained_cfg)), test)
    predictions = [
        [Annotation(label, score=score) for label, score in zip(train.labels, row, strict=True)] for row in scores
    ]
    return costs | quality(Evaluation("classification", [sample.annotations for sample in test], predictions))


def _tensor(data: Iterable[Sample], config: dict) -> torch.Tensor:
    pixels = torch.from_numpy(np.stack([sample.image.resized((SIDE, SIDE)) for sample in data])) / 255
    return ((pixels - torch.tensor(config["mean"])) / torch.tensor(config["std"])).permute(0, 3, 1, 2)
