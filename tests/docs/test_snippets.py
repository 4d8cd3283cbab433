"""Every fenced block in the README, the docs and the examples' pages works. A new one needs no new test."""

import re
from contextlib import nullcontext
from pathlib import Path

import click
import pytest

from cvsdk import ConfigError
from tests.docs.not_run import NOT_RUN
from tests.docs.pages import PAGES, Block, blocks, commands
from tests.docs.settings import SETTINGS


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks(page))])
def test_a_page_can_be_followed(page, reader, cvsdk_emulator, program):
    if any("speech" in block.text for block in blocks(page)):
        program("espeak-ng")

    with SETTINGS.get(page, nullcontext)(reader):
        for block in blocks(page):
            reader.follow(block)

    assert not cvsdk_emulator.cost().running


@pytest.mark.parametrize("profile", ["local", "azure", "google"])
def test_the_readmes_script_runs_with_only_the_profile_changed(
    profile, files, cvsdk_emulator, monkeypatch, capsys, request
):
    if profile == "local":
        request.getfixturevalue("backbone")
    monkeypatch.setenv("CVSDK_PROFILE", profile)

    exec(next(block.text for block in blocks("README.md") if block.language == "python"), {})

    assert capsys.readouterr().out.splitlines()[-4].startswith("lime ")
    assert len(list(Path().glob("fruit-model.*"))) == 1


@pytest.mark.parametrize(
    ("language", "text", "error"),
    [
        ("python", "Model.load('fruit.onnx').guess('bowl.jpg')", AttributeError),
        ("sh", "cvsdk predict bowl.jpg --model absent.onnx", AssertionError),
        ("sh", "cvsdk edge deploy fruit.onnx pi@raspberrypi.local --speak", click.UsageError),
        ("sh", "python benchmarks/absent.py", AssertionError),
        ("sh", "make model", AssertionError),
        ("toml", "[profiles.aws]\nregoin = 'eu-west-1'", ConfigError),
        ("toml", "[[sinks]]\nto = 'stdout'\nvoice = 'en'", ConfigError),
        ("json", '{"frame": 1, "image_size": [64, 48], "annotations": []}', AssertionError),
    ],
)
def test_a_wrong_snippet_fails(language, text, error, reader):
    with pytest.raises(error):
        reader.follow(Block("wrong.md", 1, language, text))


def test_no_exception_or_setting_outlives_its_snippet():
    shown = [
        line for page in PAGES for block in blocks(page) if block.language == "sh" for line in commands(block.text)
    ]

    assert [pattern for pattern in NOT_RUN if not any(re.match(pattern, line) for line in shown)] == []
    assert SETTINGS.keys() <= set(PAGES)
