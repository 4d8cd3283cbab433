"""Cloud Vision: the emulator through Google's client, and the provider."""

from pathlib import Path

import pytest
from google.api_core.exceptions import BadRequest

from cvsdk import BillingError, Model, NotFoundError, Project, ProviderError, UnsupportedError
from cvsdk_emulator import Emulator
from tests.google.vendor import TOKEN
from tests.support import scenes

SAMPLE = scenes.sample("detection", 1, seed=1)
IMAGE = SAMPLE.image.bytes


@pytest.fixture
def detector(cvsdk_emulator, model_files):
    cvsdk_emulator.mount("finder", model_files["detection"])
    return Model.load(model_files["detection"])


def test_objects_come_from_the_mounted_detector(cloud, cvsdk_emulator, detector):
    uri = cloud.put("photo.jpg", IMAGE)
    url = f"{cvsdk_emulator.url}/download/storage/v1/b/{cloud.project}/o/photo.jpg?alt=media"
    images = [{"content": IMAGE}, {"source": {"image_uri": uri}}, {"source": {"image_uri": url}}]
    images += [{"content": b"junk"}, {"source": {"gcs_image_uri": uri + ".gone"}}]
    requests = [{"image": image, "features": [{"type_": "OBJECT_LOCALIZATION", "max_results": 1}]} for image in images]

    answers = cloud.vision.batch_annotate_images(requests=requests).responses

    assert [answer.error.code for answer in answers] == [0, 0, 0, 3, 3]
    assert answers[0] == answers[1] == answers[2]
    (found,), best = answers[0].localized_object_annotations, detector.predict(IMAGE).top
    corners = found.bounding_poly.normalized_vertices
    assert found.name == best.label
    assert (corners[0].x, corners[0].y, corners[2].x, corners[2].y) == pytest.approx(tuple(best.box))
    assert cvsdk_emulator.cost().total == pytest.approx(3 * 0.00225)
    with pytest.raises(BadRequest, match="16"):
        cloud.vision.batch_annotate_images(requests=requests[:1] * 17)


def test_of_several_detectors_the_last_mounted_answers(cloud, cvsdk_emulator, detector, real_data):
    cvsdk_emulator.mount("animals", real_data / "exports/google/det-animals-2020")
    photo = real_data / "exports/google/images/cats_and_dogs.jpg"

    answer = cloud.vision.object_localization({"content": photo.read_bytes()})

    assert answer.localized_object_annotations[0].name == "cat"


def test_what_cannot_be_answered_says_why(monkeypatch, tmp_path):
    monkeypatch.setenv("CVSDK_WEIGHTS", str(tmp_path))

    with Emulator(environment=True) as emulator:
        for name, fix in {"labels": "huggingface.co.*CVSDK_WEIGHTS", "objects": "--model NAME=PATH"}.items():
            with pytest.raises(ProviderError, match=fix):
                Project.open(name, profile="google-vision").predict(IMAGE)
        assert emulator.cost().total == 0


def test_the_classifier_agrees_with_timm(imagenet):
    # From timm 1.0.32, with its own preprocessing.
    expected = {"ping-pong ball": 0.4065, "balloon": 0.1669, "pick": 0.0362}

    found = imagenet.predict(scenes.sample("detection", 0, size=(256, 256)).image)

    assert {one.label: one.score for one in found[:3]} == pytest.approx(expected, abs=0.005)


def test_labels_name_what_a_real_photo_shows(cloud, imagenet, real_data):
    photo = real_data / "exports/google/images/sunflower_1627193_640.jpg"

    labels = cloud.vision.label_detection({"content": photo.read_bytes()}, max_results=3).label_annotations
    project = Project.open("labels", profile="google-vision")

    assert (len(labels), labels[0].description) == (3, "daisy")
    assert (project.task, project.predict(photo, 0).top.score) == ("multilabel", pytest.approx(labels[0].score))


def test_the_provider_finds_objects_and_outlasts_faults(cvsdk_emulator, detector, monkeypatch):
    monkeypatch.setattr("cvsdk.providers.waiting.MAX_PAUSE_SECONDS", 0.001)
    for kind in ("throttle", "error", "drop"):
        cvsdk_emulator.inject(kind, "BatchAnnotateImages", count=1)
    project = Project.open("objects", profile="google-vision")

    found = project.predict(IMAGE)

    assert (project.task, found.image_size) == ("detection", (320, 256))
    assert len(cvsdk_emulator.requests("BatchAnnotateImages")) > 1
    for truth in SAMPLE.annotations:
        assert any(one.label == truth.label and one.box.iou(truth.box) > 0.5 for one in found)
    assert len(found.raw["localizedObjectAnnotations"]) == len(found)


def test_the_provider_only_predicts(cvsdk_emulator):
    project = Project.open("labels", profile="google-vision")
    calls = [project.train, project.versions, project.dataset, project.delete, lambda: project.remove(IMAGE)]
    calls += [lambda: project.upload(scenes.sample("multilabel", 0))]
    calls += [lambda: Project.create("mine", "detection", profile="google-vision")]

    for call in calls:
        with pytest.raises(UnsupportedError, match="`google` or `local` profile"):
            call()
    with pytest.raises(NotFoundError, match="'labels' and 'objects'"):
        Project.open("faces", profile="google-vision")
    assert (Project.list("google-vision"), cvsdk_emulator.requests()) == (["labels", "objects"], [])


def test_no_image_is_billed_without_consent(cvsdk_emulator, detector, monkeypatch):
    monkeypatch.delenv("CVSDK_EMULATOR")
    profile = f'[profiles.google-vision]\naccess_token = "{TOKEN}"\napi_endpoint = "{cvsdk_emulator.url}"\n'

    Path("cvsdk.toml").write_text(profile)
    with pytest.raises(BillingError, match=r"\$2\.25 for 1,000"):
        Project.open("objects", profile="google-vision").predict(IMAGE)
    assert cvsdk_emulator.requests() == []

    Path("cvsdk.toml").write_text(profile + "allow_billing = true")
    assert Project.open("objects", profile="google-vision").predict(IMAGE)
