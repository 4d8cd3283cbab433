"""What `train` promises, with the preset that needs no download."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import PIL.Image
import PIL.ImageDraw
import pytest

from cvsdk import Annotation, Box, Dataset, Model, Sample
from cvsdk.core.errors import ImageError, InputError, TrainingError
from cvsdk.core.terms import TASKS
from cvsdk.evaluation.evaluation import Evaluation
from cvsdk.runtime.onnx_engine import OnnxEngine
from cvsdk.runtime.packages.native import METADATA_KEY, ModelCard
from cvsdk.training.detection import detector
from cvsdk.training.trainer import train
from tests.support import scenes

every_task = pytest.mark.parametrize("task", TASKS)


@cache
def trained(task):
    return train(scenes.dataset(task), "tiny")


def learn(samples, task, **options):
    return Model.from_onnx(train(Dataset(samples, task), "tiny", **options).onnx)


def unseen(task):
    return scenes.dataset(task, 30, seed=1)


def negatives(count, seed=0):
    return [Sample(scenes.scene([], (seed, index))[0], []) for index in range(count)]


def arrows(task, count, seed):
    """Labels that differ in shape alone, and that a mirror would swap."""
    rng = random.Random(seed)
    for index in range(count):
        picture = PIL.Image.new("RGB", (200, 200), tuple(rng.choices(range(180, 255), k=3)))
        left, top, side = rng.randrange(100), rng.randrange(100), rng.randrange(50, 100)
        base, tip = (left, left + side) if index % 2 else (left + side, left)
        corners = [(base, top), (base, top + side), (tip, top + side / 2)]
        PIL.ImageDraw.Draw(picture).polygon(corners, tuple(rng.choices(range(140), k=3)))
        box = Box.from_pixels(left, top, left + side, top + side, picture.size) if task == "detection" else None
        yield Sample(picture, [Annotation("right" if index % 2 else "left", box)])


@every_task
def test_it_learns_the_scenes(task):
    result = Model.from_onnx(trained(task).onnx).evaluate(unseen(task))

    assert result.f1 > 0.97
    assert task != "detection" or result.map > 0.75


@every_task
def test_it_learns_shapes_and_their_direction(task):
    model = learn(arrows(task, 30 if task == "detection" else 10, seed=0), task)

    assert model.evaluate(arrows(task, 30, seed=1)).f1 > 0.9


@every_task
@pytest.mark.parametrize(("count", "f1"), [(3, 0.3), (6, 0.7), (15, 0.9)])
def test_it_degrades_gracefully_with_few_images(task, count, f1):
    assert learn(scenes.dataset(task, count), task).evaluate(unseen(task)).f1 > f1


def test_one_image_is_enough_for_a_detector():
    sample = scenes.sample("detection", 0)

    assert learn([sample], "detection").predict(sample.image).top.box.iou(sample.annotations[0].box) > 0.7


@every_task
def test_a_rare_label_is_still_found(task):
    kind, period, lime = ("detection", 6, 4) if task == "detection" else ("classification", 3, 1)
    samples = [scenes.sample(kind, period * index) for index in range(200)]
    samples += [scenes.sample(kind, period * index + lime) for index in range(2)]
    test = [sample for sample in unseen(kind) if "plum" not in sample.labels]

    assert learn(samples, task).evaluate(test).f1 > 0.85


@every_task
def test_negatives_are_learned(task):
    model = learn([*scenes.dataset(task, 24), *negatives(8)], task)

    assert model.labels == sorted(scenes.LABELS)
    assert not any(model.predict(sample.image, 0.5) for sample in negatives(8, seed=1))
    assert model.evaluate(unseen(task), 0.5).f1 > 0.95


def test_one_label_and_negatives_make_two_classes():
    apples = [scenes.sample("classification", 3 * index) for index in range(6)]
    model = learn([*apples[:5], *negatives(5)], "classification")

    assert model.predict(apples[5].image).top.score > 0.5 > model.predict(negatives(1, seed=1)[0].image).top.score


@every_task
def test_the_file_is_plain_onnx_that_describes_itself(task):
    model = onnx.load_from_string(trained(task).onnx)
    card = ModelCard.from_json(OnnxEngine(trained(task).onnx).metadata[METADATA_KEY])

    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, [(each.domain, each.version) for each in model.opset_import]) == (8, [("", 17)])
    assert (card.task, card.labels, card.preset) == (task, sorted(scenes.LABELS), "tiny")
    assert card.trained_on == sorted(sample.image.digest[:16] for sample in scenes.dataset(task))


@pytest.mark.parametrize("fill", [0, 255, None])
def test_a_detector_answers_best_first_whatever_it_is_shown(fill):
    engine = OnnxEngine(trained("detection").onnx)
    noise = np.random.default_rng(0).integers(256, size=engine.input.shape, dtype=np.uint8)

    found = engine.run(noise if fill is None else np.full_like(noise, fill))

    assert found["boxes"].shape == (*found["scores"].shape, 4)
    assert np.all((found["boxes"] >= 0) & (found["boxes"] <= 1))
    assert found["scores"].size <= 300
    assert np.all(np.diff(found["scores"]) <= 0)


@pytest.mark.parametrize(("task", "side"), [("classification", 300), ("detection", 320)])
def test_the_input_size_can_be_forced(task, side):
    model = train(scenes.dataset(task), "tiny", input_size=side).onnx

    assert OnnxEngine(model).input.shape == [1, side, side, 3]
    assert Model.from_onnx(model).evaluate(unseen(task)).f1 > 0.97


@every_task
def test_order_names_copies_and_unusable_samples_change_nothing(task):
    samples = [
        replace(sample, name=f"{index}.jpg", annotations=sample.annotations[::-1])
        for index, sample in enumerate(reversed(scenes.dataset(task)))
    ]
    samples += [samples[0], Sample(b"unlabelled"), Sample(b"held out", samples[0].annotations, split="test")]
    if task == "detection":
        flat = Annotation("nothing", Box(0.5, 0.1, 0.5, 0.9))
        samples[1] = replace(samples[1], annotations=[*samples[1].annotations, flat])

    assert train(Dataset(samples, task), "tiny") == trained(task)


def test_trainings_run_side_by_side_and_only_the_seed_matters():
    data = scenes.dataset("detection")
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda seed: train(data, "tiny", seed=seed).onnx, [0, 0, 1]))

    assert models[0] == models[1] == trained("detection").onnx != models[2]


@every_task
def test_validation_predictions_are_good_and_hold_no_image(task):
    truths = {sample.image.digest: sample.annotations for sample in scenes.dataset(task)}
    validation = trained(task).validation

    assert len(validation) >= 6
    assert all(found.image is None and found.image_size == (320, 256) for found in validation.values())
    assert Evaluation(task, [truths[digest] for digest in validation], list(validation.values())).f1 > 0.9


def test_validation_is_honest_about_labels_that_mean_nothing():
    rng = random.Random(0)
    samples = [Sample(sample.image, [Annotation(rng.choice("ab"))]) for sample in scenes.dataset("classification", 90)]

    validation = train(Dataset(samples), "tiny").validation

    assert np.mean([validation[sample.image.digest].top.label in sample.labels for sample in samples]) < 0.7
    assert np.mean([found.top.score for found in validation.values()]) < 0.7


def test_a_detector_calibrates_on_the_marked_images_unless_they_hold_a_whole_label():
    samples = list(scenes.dataset("detection", 30))
    samples[:12] = [replace(sample, split="val") for sample in samples[:12]]
    samples[0] = replace(samples[0], annotations=[replace(samples[0].annotations[0], label="only here")])

    validation = train(Dataset(samples), "tiny").validation

    assert set(validation) >= {sample.image.digest for sample in samples[1:12]}
    assert samples[0].image.digest not in validation


def test_a_dataset_larger_than_memory_passes_through_in_rounds(monkeypatch):
    monkeypatch.setattr(detector, "FEATURE_BYTES", 6 << 20)

    assert learn(scenes.dataset("detection"), "detection").evaluate(unseen("detection")).f1 > 0.95


def test_progress_rises_in_the_calling_thread():
    reports = []
    train(scenes.dataset("detection"), "tiny", on_progress=lambda done: reports.append((done, threading.get_ident())))

    fractions, threads = zip(*reports, strict=True)
    assert list(fractions) == sorted(fractions)
    assert (fractions[0], fractions[-1], set(threads)) == (0, 1, {threading.get_ident()})


@pytest.mark.parametrize("after", [0.03, 0.45])
def test_raising_from_on_progress_cancels_and_leaves_no_thread(after):
    def cancel(done):
        if done > after:
            raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt) as _traceback_kept_alive:
        train(scenes.dataset("detection", 150), "tiny", on_progress=cancel)
    assert not [thread for thread in set(threading.enumerate()) - before if thread.name.startswith("cvsdk")]


@pytest.mark.parametrize(
    ("samples", "task", "message"),
    [
        ([], "classification", "nothing to learn"),
        ([Sample(b"1"), Sample(b"2", [Annotation("a")], split="test")], "multilabel", "nothing to learn"),
        ([Sample(b"1", []), Sample(b"2", [Annotation("a", Box(0, 0, 0, 1))])], "detection", "a box with an area"),
        ([Sample(b"1", [Annotation("a")]), Sample(b"2", [Annotation("a")])], "classification", "another label"),
        ([Sample(b"1", [Annotation(str(label)) for label in range(1001)])], "multilabel", "up to 1000 labels"),
    ],
)
def test_data_that_cannot_teach_is_refused(samples, task, message):
    with pytest.raises(TrainingError, match=message):
        learn(samples, task)


def test_one_image_cannot_have_two_classes():
    first, second = scenes.dataset("classification", 2)

    with pytest.raises(TrainingError, match=r"apple/0-0\.jpg.*several labels"):
        learn([first, second, replace(first, annotations=second.annotations)], "classification")


def test_images_that_all_look_alike_give_even_scores():
    samples = [Sample(PIL.Image.new("RGB", (40 + index, 40)), [Annotation("ab"[index % 2])]) for index in range(6)]

    assert learn(samples, "classification").predict(samples[0].image).top.score == pytest.approx(0.5, abs=0.01)


def test_bad_arguments_and_images_are_named():
    data = scenes.dataset("classification", 6)
    with pytest.raises(InputError, match="tiny, edge, accurate"):
        train(data, "best")
    with pytest.raises(InputError, match="input_size"):
        train(data, "tiny", input_size=8)
    with pytest.raises(InputError, match="seed"):
        train(data, "tiny", seed=-1)
    with pytest.raises(ImageError, match="Cannot read"):
        learn([*data, Sample(b"not an image", [Annotation("apple")])], "classification")
