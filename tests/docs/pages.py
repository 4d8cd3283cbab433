"""Finds the pages, and the fenced blocks on them."""

import re
import textwrap
from dataclasses import dataclass

from tests.conftest import ROOT

PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "examples/**/*.md")
    for path in ROOT.glob(pattern)
)
FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str


def blocks(page):
    """In their order. A block that names no language is text, unless it starts like a command."""
    text = (ROOT / page).read_text()
    for fence in FENCE.finditer(text):
        body = textwrap.dedent(fence[2])
        language = fence[1] or ("sh" if body.startswith(("cvsdk ", "python ", "pip ")) else "text")
        if language != "text":
            yield Block(page, text.count("\n", 0, fence.start()) + 1, language, body)


def commands(script):
    """Each command of a shell block, without its comment."""
    for line in script.replace("\\\n", " ").splitlines():
        yield from filter(None, map(str.strip, re.sub(r"(^|\s)#.*", "", line).split(" && ")))
