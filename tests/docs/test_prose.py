"""What the text between the snippets points to exists."""

import re

import pytest

from cvsdk.cli.main import main
from tests.conftest import ROOT
from tests.docs.pages import FENCE, PAGES


def prose(path):
    return FENCE.sub("", path.read_text())


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(ROOT / page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")

    assert broken == []


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_option_in_a_sentence_exists(page):
    for mention in re.findall(r"`cvsdk ([^`]+)`", prose(ROOT / page)):
        command, words = main, mention.split()
        while words and hasattr(command, "commands") and words[0].isalpha() and words[0].islower():
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for option in command.params for name in option.opts + option.secondary_opts)}

        assert set(re.findall(r"--[\w-]+", mention)) <= known, mention
