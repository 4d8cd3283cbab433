"""`cvsdk serve`."""

import logging
import time
from pathlib import Path
from typing import Any

import click

from cvsdk.cli import options
from cvsdk.cli.output import note, show
from cvsdk.core.errors import needs_extra
from cvsdk.core.signals import until_interrupted


@click.command(short_help="Serve a model over HTTP.")
@click.argument("model", type=click.Path(path_type=Path))
@options.port(default=8000)
@options.allow_url_hosts
@options.access("CVSDK_SERVE_KEY")
def serve(model: Path, port: int, allow_url_hosts: tuple[str, ...], **who: Any) -> None:
    """Serve a model over HTTP, as Custom Vision's exported container does.

    MODEL is a file from `cvsdk export`, and is swapped when that file changes.
    It prints its URL once it is ready, and runs until Ctrl-C or SIGTERM.
    """
    with needs_extra("edge", "Serving a model"):
        from cvsdk.edge import server
        from cvsdk.edge.swap import WatchedModel
        from cvsdk.web.access import Access

    logging.basicConfig(format="%(message)s")
    logging.getLogger("cvsdk").setLevel(logging.INFO)
    access = Access(**who)
    running = server.serve(WatchedModel(model), port, access, allow_url_hosts)
    with until_interrupted():
        show(running.url)
        note(f"The model is ready. To try it:\n  curl --data-binary @photo.jpg {running.url}/image")
        while True:
            time.sleep(3600)
    running.stop()
