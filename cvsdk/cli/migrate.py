"""`cvsdk pull` and `cvsdk migrate`."""

from collections.abc import Callable
from pathlib import Path

import click

import cvsdk
from cvsdk.cli import options
from cvsdk.cli.output import show, show_json

INCOMPLETE = 3
EXIT_STATUS = (
    "The exit status is 0 if every image, label, box and split arrived and was read back, "
    f"{INCOMPLETE} if the target cannot hold some of them, and 1 if anything failed."
)


@click.command(epilog=EXIT_STATUS, short_help="Save a project's images and labels on this machine.")
@click.argument("project")
@click.argument("folder", type=click.Path(path_type=Path))
@options.profile
@click.option(
    "--format",
    "format_",
    metavar="NAME",
    help="The format to write, such as folders, coco or csv. [default: the plainest that holds it all]",
)
@options.as_json
def pull(project: str, folder: Path, profile: str | None, format_: str | None, as_json: bool) -> None:
    """Save a project's images and labels in FOLDER, which is new or empty, or in a new .zip.

    If it is cut short or some images fail, run it again.
    """
    _report(lambda: cvsdk.pull(project, folder, profile=profile, format=format_), as_json=as_json)


@click.command(epilog=EXIT_STATUS, short_help="Copy a project's images and labels to another provider.")
@click.argument("project")
@click.option("--from", "source", metavar="PROFILE", required=True, help="Where it is. Nothing there is changed.")
@click.option("--to", "target", metavar="PROFILE", required=True, help="Where the copy goes.")
@click.option("--as", "name", metavar="NAME", help="The copy's name. [default: the same]")
@click.option("--merge", is_flag=True, help="Add to a project that holds other images, and overwrite its labels.")
@options.as_json
def migrate(project: str, source: str, target: str, name: str | None, merge: bool, as_json: bool) -> None:
    """Copy a project's images and labels to another provider. If it is cut short, run it again."""
    _report(lambda: cvsdk.migrate(project, source, target, name=name, merge=merge), as_json=as_json)


def _report(copy: Callable[[], "cvsdk.TransferReport"], *, as_json: bool) -> None:
    def print_(report: "cvsdk.TransferReport") -> None:
        show_json(report.to_dict()) if as_json else show(report)

    try:
        print_(report := copy())
    except cvsdk.TransferError as error:
        if error.report:
            print_(error.report)
        raise
    if not report.complete:
        raise click.exceptions.Exit(INCOMPLETE)
