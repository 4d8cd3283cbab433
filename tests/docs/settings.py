"""What a page takes for granted, beyond the files in conftest.py, and what must be true once it has been followed.

A page that needs neither has no entry.
"""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import boto3

from cvsdk import Dataset, Model, Project
from cvsdk.providers.registry import PROVIDERS
from tests.azure.support import CLASSIFIER_S1, RESOURCE, build, train
from tests.migration.support import changes, held
from tests.support import scenes
from tests.support.waiting import until

SETTINGS = {}


def setting(*pages):
    """The page is followed where the function yields."""

    def register(function):
        SETTINGS.update(dict.fromkeys(pages, contextmanager(function)))
        return function

    return register


def filled(profile, data, name="fruit"):
    project = Project.create(name, data.task, profile=profile)
    project.upload(data)
    return project


def detector(path):
    return filled("local", scenes.dataset("detection", 15)).train().export(path)


@setting("README.md")
def _a_project_to_migrate(reader):
    filled("azure", scenes.dataset("classification", 15), "my-project")
    yield
    until(lambda: reader.broker.messages)
    assert reader.broker.messages[0]["annotations"][0]["label"] == "apple"


@setting("docs/migration.md")
def _a_project_on_azure(reader):
    filled("azure", scenes.dataset("classification", 15))
    yield
    assert reader.names["report"].complete


@setting("docs/emulator.md")
def _boto3(reader):
    reader.names["boto3"] = boto3
    yield


@setting("docs/evaluation.md")
def _a_detector_on_three_providers(reader):
    shutil.rmtree("photos")
    data = Dataset.load(scenes.dataset("detection").save("photos", format="coco"))
    training, test = data.split()
    for profile in ("azure", "aws", "local"):
        project = filled(profile, training)
        version = project.train()
    reader.names |= {"data": data, "test": test, "project": project, "version": version}
    yield


@setting("docs/google.md")
def _models_behind_cloud_vision(reader):
    reader.fixture("imagenet")
    reader.fixture("cvsdk_emulator").mount("objects", detector("objects"))
    yield


@setting("docs/models.md")
def _a_detector(reader):
    detector("best")
    for name in ("street.jpg", "field.jpg"):
        Path(name).write_bytes(scenes.sample("detection", 0, size=(960, 768)).image.bytes)
    yield


@setting("docs/providers.md")
def _a_model_on_google_and_another_provider(reader):
    reader.fixture("monkeypatch").setitem(PROVIDERS, "acme", PROVIDERS["local"])
    project = filled("google", scenes.dataset("classification"))
    project.train()
    reader.names |= {"project": project, "paths": ["bowl.jpg"]}
    yield
    assert [result.top.label for result in reader.names["results"]] == ["lime"]


@setting("docs/raspberry-pi.md", "docs/sinks.md")
def _settings_and_secrets(reader):
    Path("edge.toml").write_text('sinks = ["speech"]')
    Path("mqtt-password").write_text("secret")
    yield


@setting("examples/fruit_scanner/README.md")
def _no_photos_yet(reader):
    shutil.rmtree("photos")
    yield
    assert list(Model.load("fruit.onnx").labels) == ["apple", "background", "lemon", "plum"]


@setting("docs/leaving-azure.md")
def _production_on_azure(reader):
    emulator = reader.fixture("cvsdk_emulator")
    trainer = emulator.azure_trainer()
    project = build(trainer, "fruit", "classification", CLASSIFIER_S1, count=30)
    trainer.publish_iteration(project.id, train(trainer, project).id, "production", RESOURCE)
    trainer.create_tag(project.id, "quince")
    scenes.dataset("classification", 9, seed=1).save("new-photos", format="folders")
    earlier = len(emulator.requests(cloud="azure"))
    yield
    printed = reader.printed
    for command in ("pull", "migrate"):
        assert re.match(r"30 of the 30 images.*Not carried:\s+Iteration 1.*quince", printed[command], re.DOTALL)
    assert held("aws", splits=False) == held("azure", splits=False)
    assert Path("old-model.zip").is_file()
    assert re.search(r"fruit/Iteration 1 +production +serving +somebody else", printed["deployments"])
    assert ("azure" in printed["compare"], "new-model.onnx" in printed["compare"]) == (True, True)
    operations = {request.operation for request in changes(emulator.requests(cloud="azure")[earlier:])}
    assert operations == {"ExportIteration", "ClassifyImageWithNoStore"}
