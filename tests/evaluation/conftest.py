from pathlib import Path

import pytest

from cvsdk import Model
from cvsdk.training.trainer import train
from tests.support import cli, scenes


@pytest.fixture(scope="session")
def classifier_file(tmp_path_factory):
    """Trained on `scenes.dataset("classification", 18)`."""
    path = tmp_path_factory.mktemp("models") / "fruit.onnx"
    path.write_bytes(train(scenes.dataset("classification", 18), "tiny").onnx)
    return path


@pytest.fixture(scope="session")
def classifier(classifier_file):
    return Model.load(classifier_file)


@pytest.fixture
def cvsdk():
    return cli.cvsdk


@pytest.fixture
def save():
    def write(data, folder):
        for sample in data:
            path = Path(folder, sample.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(sample.image.bytes)

    return write
