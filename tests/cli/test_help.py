import re

import click
import pytest
from click.testing import CliRunner

from cvsdk.cli.main import main


def walk(command, *path):
    yield pytest.param(path, command, id=" ".join(["cvsdk", *path]))
    for name, child in getattr(command, "commands", {}).items():
        yield from walk(child, *path, name)


@pytest.mark.parametrize(("path", "command"), list(walk(main)))
def test_every_command_and_option_says_what_it_does(path, command):
    shown = CliRunner().invoke(main, [*path, "--help"])

    assert shown.exit_code == 0
    assert command.help
    assert not path or not command.get_short_help_str(limit=80).endswith("...")
    options = [option for option in command.params if isinstance(option, click.Option)]
    # A default alone explains nothing.
    assert [option.opts for option in options if len(re.sub(r"\[default.*", "", option.help or "").split()) < 3] == []
