"""Features that are kept from one training to the next."""

import os
from dataclasses import replace

import pytest

from cvsdk import Dataset, Project
from cvsdk.core.image import Image
from cvsdk.training import cache
from cvsdk.training.trainer import train
from tests.support import scenes

DATA = scenes.dataset("classification", 22)


@pytest.fixture
def decoded(monkeypatch):
    """The digests of the images whose pixels have been asked for."""
    digests, resized = [], Image.resized

    def noting(image, *arguments):
        digests.append(image.digest)
        return resized(image, *arguments)

    monkeypatch.setattr(Image, "resized", noting)
    return digests


def test_a_project_looks_only_at_new_images_and_gets_the_same_model(decoded):
    project = Project.create("fruit", task="classification")
    project.upload(DATA[:20])
    project.train(preset="tiny")
    project.upload(DATA[20:])
    decoded.clear()

    file = project.train(preset="tiny").export("model").read_bytes()

    assert sorted(decoded) == sorted(sample.image.digest for sample in DATA[20:])
    assert file == train(DATA, "tiny").onnx


def test_another_input_size_or_other_bytes_under_one_digest_are_not_taken_for_the_same(tmp_path):
    train(DATA, "tiny", cache=tmp_path)
    resized_by_a_cloud = Image(scenes.encode(DATA[0].image.to_pil().resize((64, 48))), digest=DATA[0].image.digest)
    changed = Dataset([replace(DATA[0], image=resized_by_a_cloud), *DATA[1:]])

    assert train(DATA, "tiny", input_size=64, cache=tmp_path) == train(DATA, "tiny", input_size=64)
    assert train(changed, "tiny", cache=tmp_path) == train(changed, "tiny")


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path):
    expected = train(DATA, "tiny", cache=tmp_path / "features")
    empty, cut, zeroed, *_ = (tmp_path / "features").iterdir()
    empty.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:-8])
    zeroed.write_bytes(bytes(zeroed.stat().st_size))

    assert train(DATA, "tiny", cache=empty / "below a file") == expected
    assert train(DATA, "tiny", cache=tmp_path / "features") == expected


def test_past_its_cap_it_forgets_what_was_used_longest_ago(tmp_path, monkeypatch, decoded):
    folder, old, recent, new = tmp_path / "features", *(Dataset(DATA[start : start + 6]) for start in (0, 6, 12))
    train(Dataset([*old, *recent]), "tiny", cache=folder)
    for file in folder.iterdir():
        os.utime(file, (1, 1))
    monkeypatch.setattr(cache, "MAX_BYTES", sum(file.stat().st_size for file in folder.iterdir()))
    train(recent, "tiny", cache=folder)
    train(new, "tiny", cache=folder)
    decoded.clear()

    train(Dataset([*recent, *new]), "tiny", cache=folder)

    assert not decoded
    assert sum(file.stat().st_size for file in folder.iterdir()) <= cache.MAX_BYTES
