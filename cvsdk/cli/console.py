"""`cvsdk console`."""

import time
import webbrowser
from typing import Any

import click

from cvsdk.cli import options
from cvsdk.cli.output import note, show
from cvsdk.core.signals import until_interrupted


@click.command(short_help="Label, train and test in your browser.")
@options.port(default=8643)
@click.option("--profile", metavar="NAME", help="A local profile in cvsdk.toml, for its workspace. [default: local]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@options.access("CVSDK_CONSOLE_KEY")
def console(port: int, profile: str | None, no_browser: bool, **who: Any) -> None:
    """Go from photos to a model in your browser: add images, label, train, test and export.

    It shows the projects on this machine, and runs until Ctrl-C or SIGTERM, which cancels its trainings.
    """
    from cvsdk.console.serving import serving
    from cvsdk.web.access import Access

    with until_interrupted(), serving(profile, port, Access(**who)) as url:
        show(url)
        note("The console is ready. Press Ctrl-C to stop it.")
        if not no_browser:
            webbrowser.open(url)
        while True:
            time.sleep(3600)
