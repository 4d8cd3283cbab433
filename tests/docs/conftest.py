import os
import shutil
from pathlib import Path

import pytest

from cvsdk import Dataset
from cvsdk.training import trainer
from tests.conftest import ROOT
from tests.docs.reader import Reader
from tests.support import scenes

# What is drawn for each label. There is no lemon among the shapes.
SHOWN = {"apple": ["apple"], "lime": ["lime"], "plum": ["plum"], "background": []}
FILMED = SHOWN | {"lemon": ["lime"]}


def draw(folder, labels, count):
    for label, shapes in labels.items():
        (folder / label).mkdir(parents=True)
        for index in range(count):
            scenes.scene(shapes, (folder.name, label, index))[0].save(folder / label / f"{index}.jpg")


@pytest.fixture(scope="session")
def _desk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    draw(folder / "photos", SHOWN, 15)
    draw(folder / "camera", FILMED, 8)
    for name in ("bowl.jpg", "photo.jpg"):
        (folder / name).write_bytes(scenes.sample("classification", 1, seed=1).image.bytes)
    (folder / "fruit.onnx").write_bytes(trainer.train(Dataset.load(folder / "photos"), "tiny").onnx)
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder


@pytest.fixture
def files(_desk):
    """What any page may name: photos/, bowl.jpg and photo.jpg (a lime), fruit.onnx and examples/."""
    shutil.copytree(_desk, Path.cwd(), dirs_exist_ok=True)


@pytest.fixture
def reader(files, cvsdk_emulator, request, monkeypatch):
    """Its clouds are the emulator, every preset trains as `tiny` does, and its speech is silent."""
    train = trainer.train
    monkeypatch.setattr(trainer, "train", lambda data, _preset, **options: train(data, "tiny", **options))
    monkeypatch.setattr("cvsdk.providers.local.fetch_weights", lambda *_: None)
    if espeak := shutil.which("espeak-ng"):
        Path("espeak-ng").write_text(f'#!/bin/sh\nexec {espeak} -q "$@"\n')
        Path("espeak-ng").chmod(0o755)
        monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    with Reader(request.getfixturevalue) as following:
        yield following
