"""What is measured of every trainer, and how: each run in a process of its own."""

import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")
Figures = dict[str, float | None]
LATENCY_IMAGES = 40


def apart(work: Callable[..., Result], *arguments: Any) -> Result:
    """So that no run inherits another's memory, threads or caches."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def megabytes(field: str = "VmHWM") -> float:
    """This process's memory: by default the most that it has held. Linux only."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def median_milliseconds(work: Callable[[Any], object], inputs: Iterable[Any]) -> float:
    laps = []
    for each in inputs:
        start = time.perf_counter()
        work(each)
        laps.append(time.perf_counter() - start)
    return 1000 * statistics.median(laps)


def latency(predict: Callable[[str], object], test: Any) -> float:
    """From the path of a test JPEG to its result, one at a time."""
    return median_milliseconds(predict, [str(sample.image.path) for sample in test][:LATENCY_IMAGES])


def quality(result: Any) -> Figures:
    if result.task == "detection":
        return {"AP50": result.map50, "AP": result.map, "F1": result.f1}
    return {"Accuracy": result.accuracy, "Area under PR": result.average_precision, "F1": result.f1}


def print_row(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)
