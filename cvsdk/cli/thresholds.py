"""The options that set or choose thresholds."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

import cvsdk
from cvsdk.cli.options import Command
from cvsdk.cli.output import note

if TYPE_CHECKING:
    from cvsdk.core.prediction import Threshold, Thresholds
    from cvsdk.runtime.predictor import Predictor


def shares(_context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, float]:
    """Parses NAME=NUMBER, where the number is from 0 to 1. A number alone gets the name ""."""
    parsed: dict[str, float] = {}
    for name, _, number in (value.rpartition("=") for value in values):
        if name in parsed:
            raise click.BadParameter(f"{name or 'a number for all labels'} is given twice.")
        try:
            parsed[name] = float(number)
        except ValueError:
            raise click.BadParameter(f"write it as {option.metavar}, not {number!r}.") from None
        if not 0 <= parsed[name] <= 1:
            raise click.BadParameter(f"{number} is not from 0 to 1.")
    return parsed


def _threshold(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> "Threshold | None":
    given = shares(context, option, values)
    if "" in given and len(given) > 1:
        raise click.BadParameter("give one score for all labels, or LABEL=SCORE for each, but not both.")
    return given.get("", given or None)


def _goal(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, float] | None:
    if values == ("f1",):
        return {}
    given = shares(context, option, values)
    if given.keys() - {"precision", "recall"}:
        raise click.BadParameter("a goal is f1, or such as recall=0.9 or precision=0.9.")
    return given or None


threshold = click.option(
    "--threshold",
    multiple=True,
    callback=_threshold,
    metavar="[LABEL=]SCORE",
    help="The lowest score that counts, from 0 to 1: for all labels, or repeated for single ones.",
)


def check(model: "Predictor", threshold: "Threshold | None") -> None:
    model.check_labels(threshold if isinstance(threshold, dict) else ())


def goal(command: Command) -> Command:
    for option in (
        click.option("--nearest", is_flag=True, help="Where a label cannot reach the goal, come as near as possible."),
        click.option(
            "--validation",
            type=click.Path(exists=True, path_type=Path),
            help="Labelled images, not trained on, to try --goal on. [default: a local version's own validation]",
        ),
        click.option(
            "--goal",
            multiple=True,
            callback=_goal,
            metavar="f1|recall=MIN|precision=MIN",
            help="Choose each label's threshold: recall=0.9 finds 90% of its examples, precision=0.9 is right "
            "90% of the time, and f1 balances the two.",
        ),
    ):
        command = option(command)
    return command


def chooser(
    threshold: "Threshold | None", goal: dict[str, float] | None, validation: Path | None, nearest: bool
) -> "Callable[[Predictor], Thresholds] | None":
    """What applies the goal to a model, if there is one. Faults in the options show now, before a deployment."""
    if goal is None:
        if validation or nearest:
            raise click.UsageError("--validation and --nearest need a --goal, such as --goal recall=0.9.")
        return None
    if threshold is not None:
        raise click.UsageError("--goal chooses the thresholds, so it takes no --threshold.")
    data = cvsdk.Dataset.load(validation) if validation else None

    def choose(model: "Predictor") -> "Thresholds":
        chosen = model.choose_thresholds(data, **goal, nearest=nearest)
        note("Thresholds: " + ", ".join(f"{label} {cut:.3f}" for label, cut in chosen.items()))
        for label, reason in chosen.unmet.items():
            note(f"{label!r} does not reach the goal: {reason}.")
        return chosen

    return choose
