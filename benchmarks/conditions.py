"""Local training when the data is scarce, lopsided, growing or large: python -m benchmarks.conditions [CASE...]"""

import argparse
import colorsys
import os
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import PIL.Image
import PIL.ImageDraw

from benchmarks import splits
from benchmarks.measuring import apart, megabytes, print_row
from cvsdk import Annotation, Box, Dataset, Model, Project, Sample
from cvsdk.training.trainer import train

Rows = Iterator[tuple[str, str]]
SIZES = 1_000, 10_000


def learn(samples: list[Sample], preset: str) -> Model:
    return Model.from_onnx(train(Dataset(samples), preset).onnx)


def few(preset: str) -> Rows:
    for name, each in [("flowers", 5), ("trashnet", 5), ("bccd", 15), ("fork-scissors", 15)]:
        training, test = splits.load(name)
        chosen, counts = [], Counter[str]()
        for sample in sorted(training, key=lambda sample: sample.image.digest):
            if any(counts[label] < each for label in sample.labels):
                chosen.append(sample)
                counts.update(sample.labels)
        result = learn(chosen, preset).evaluate(test)
        figure = f"AP50 {result.map50:.3f}" if result.map50 else f"accuracy {result.accuracy:.3f}"
        yield f"{name}, {each} images a label", figure


def lopsided(preset: str) -> Rows:
    """Each flower in turn is rare: 3 images, against 300 of a label that holds all the others."""
    training, test = splits.load("flowers")
    figures = []
    for rare in training.labels:

        def two_labels(data: Dataset, rare: str = rare) -> list[Sample]:
            shuffled = sorted(data, key=lambda sample: sample.image.digest)
            return [Sample(each.image, [Annotation("rare" if rare in each.labels else "usual")]) for each in shuffled]

        ordered = sorted(two_labels(training), key=lambda sample: min(sample.labels))
        found = learn([*ordered[:3], *ordered[-300:]], preset).evaluate(two_labels(test)).per_label["rare"]
        figures.append((found.precision, found.recall))
    precision, recall = (sum(column) / len(column) for column in zip(*figures, strict=True))
    yield "flowers, 300 images to 3", f"rare label: precision {precision:.2f}, recall {recall:.2f}"

    training, test = splits.load("bccd")
    common = [sample for sample in training if "Platelets" not in sample.labels]
    rare = [sample for sample in training if sum(found.label == "Platelets" for found in sample.annotations) == 1]
    cells = sum(len(sample.annotations) for sample in common)
    found = learn([*common, *rare[: cells // 100]], preset).evaluate(test).per_label["Platelets"]
    figures = f"rare label: precision {found.precision:.2f}, recall {found.recall:.2f}, AP50 {found.map50:.2f}"
    yield f"bccd, {cells:,} other cells to {cells // 100} platelets", figures


def many_labels(preset: str) -> Rows:
    for task, each in [("classification", 5), ("detection", 15)]:
        training, test = (list(signs(task, 200 * count, seed)) for seed, count in enumerate([each, 2]))
        result = learn(training, preset).evaluate(test)
        yield f"200 drawn labels, {each} images each, {task}", f"F1 {result.f1:.3f}"


def signs(task: str, count: int, seed: int) -> Iterator[Sample]:
    """Ten colours, four outlines and five centres."""
    rng = random.Random(seed)
    for index in range(count):
        hue, outline, centre = index % 10, index // 10 % 4, index // 40 % 5
        picture = PIL.Image.new("RGB", (256, 256), (rng.randrange(150, 220),) * 3)
        radius = rng.randrange(50, 80)
        x, y = (rng.randrange(radius, 256 - radius) for _ in range(2))
        colour = tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue / 10, 0.9, rng.uniform(0.8, 1)))
        pen = PIL.ImageDraw.Draw(picture)
        pen.regular_polygon((x, y, radius), (3, 4, 5, 40)[outline], fill=colour)
        pen.text((x, y), "AHOSX"[centre], "black", anchor="mm", font_size=radius * 0.7)
        box = Box.from_pixels(x - radius, y - radius, x + radius, y + radius, picture.size)
        yield Sample(picture, [Annotation(f"{hue}-{outline}-{centre}", box if task == "detection" else None)])


def backgrounds(preset: str) -> Rows:
    training, test = splits.load("fork-scissors")
    seen, unseen = ([Sample(sample.image, []) for sample in part] for part in splits.load("trashnet"))
    for negatives in ([], seen[::33]):
        model = learn([*training, *negatives], preset)
        false = sum(map(len, model.predict_many(unseen)))
        figures = f"{false} false boxes in {len(unseen)} photos of rubbish, F1 {model.evaluate(test).f1:.2f}"
        yield f"fork-scissors, with {len(negatives)} negatives", figures


def growing(preset: str) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("flowers", "trashnet"):
            first, again = (apart(_timed, preset, name, Path(folder, name), whole) for whole in (False, True))
            yield f"{name}, again with 10% more images", f"{again:.2f} s after {first:.2f} s: {again / first:.0%}"


def _timed(preset: str, name: str, cache: Path, whole: bool) -> float:
    training, _ = splits.load(name)
    data = Dataset(sample for index, sample in enumerate(training) if whole or index % 11)
    start = time.perf_counter()
    train(data, preset, cache=cache)
    return time.perf_counter() - start


def quantized(preset: str) -> Rows:
    for name in ("trashnet", "bccd"):
        training, test = splits.load(name)
        with tempfile.TemporaryDirectory() as folder:
            os.environ["CVSDK_HOME"] = folder
            project = Project.create(name, task=training.task, profile="local")
            project.upload(training)
            version = project.train(preset=preset)
            model = Model.load(version.export(Path(folder, "model"), quantize=True))
            told = model.quantization
            before, after = (getattr(each.evaluate(test), told.metric) for each in (version, model))
        yield f"{name}, quantized", f"{told.metric} {after - before:+.3f} (it reported {told.after - told.before:+.3f})"


def large(preset: str) -> Rows:
    for name in ("flowers", "bccd"):
        with tempfile.TemporaryDirectory() as folder:
            # Decoders ignore what follows a JPEG's end, so each copy is a new image that costs as much as a real one.
            originals = splits.load(name)[0]
            for index in range(max(SIZES)):
                Path(folder, f"{index}.jpg").write_bytes(originals[index % len(originals)].image.bytes + b"%d" % index)
            for count in SIZES:
                yield f"{name}, {count:,} images", apart(_costs, preset, name, folder, count)


def _costs(preset: str, name: str, folder: str, count: int) -> str:
    originals = splits.load(name)[0]
    data = Dataset(
        Sample(f"{folder}/{index}.jpg", originals[index % len(originals)].annotations) for index in range(count)
    )
    start = time.perf_counter()
    train(data, preset)
    return f"{time.perf_counter() - start:.0f} s, {megabytes():.0f} MB"


CASES = {case.__name__: case for case in (few, lopsided, many_labels, backgrounds, growing, quantized, large)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"default: {' '.join(CASES)}")
    parser.add_argument("--preset", choices=("edge", "accurate"), default="edge")
    options = parser.parse_args()
    for name in options.cases:
        for row in CASES[name](options.preset):
            print_row(row)
