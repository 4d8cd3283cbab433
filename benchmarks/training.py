"""Quality, training time, latency and memory of each local preset, beside the peers: python -m benchmarks.training

The peers need `pip install timm ultralytics`.
"""

import argparse
import time
from importlib import import_module
from importlib.util import find_spec
from statistics import fmean

from benchmarks import splits
from benchmarks.measuring import Figures, apart, latency, megabytes, print_row, quality
from cvsdk.training.presets import LOCAL_PRESETS, fetch_weights

DIGITS = {"Accuracy": 3, "Area under PR": 3, "AP50": 3, "AP": 3, "F1": 3}
DIGITS |= {"Training, s": 1, "Latency, ms": 1, "Peak, MB": 0, "File, MB": 1}
PEERS = {"classification": ("timm, 5 epochs", "timm"), "detection": ("YOLO26n, 1 epoch", "ultralytics")}
"""Each task's peer, and the package that it needs. `benchmarks/PACKAGE_peer.py` runs it."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=splits.NAMES, help=f"default: {' '.join(splits.NAMES)}")
    parser.add_argument("--preset", choices=LOCAL_PRESETS, action="append", help="default: all")
    parser.add_argument("--seeds", type=int, default=3, help="report the mean over this many seeds")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    if not (options.no_peers or all(find_spec(package) for _, package in PEERS.values())):
        parser.error("the peers need `pip install timm ultralytics`. To go without them, pass --no-peers")
    presets = options.preset or LOCAL_PRESETS

    print_row(["Set", "Trainer", *DIGITS])
    print_row(["---"] * (2 + len(DIGITS)))
    for name in options.sets:
        title, package = PEERS[splits.load(name)[0].task]
        trainers = {f"`{preset}`": (ours, preset) for preset in presets}
        for trainer, (run, choice) in (trainers if options.no_peers else trainers | {title: (peer, package)}).items():
            runs = [apart(run, choice, name, seed) for seed in range(options.seeds)]
            means = {column: fmean(each[column] for each in runs) for column in runs[0]}
            cells = (f"{means[column]:.{digits}f}" if column in means else "" for column, digits in DIGITS.items())
            print_row([name, trainer, *cells])


def ours(preset: str, name: str, seed: int) -> Figures:
    training, test = splits.load(name)
    fetch_weights(preset, training.task)
    from cvsdk import Model
    from cvsdk.training.trainer import train

    start = time.perf_counter()
    onnx = train(training, preset, seed=seed).onnx
    costs = {"Training, s": time.perf_counter() - start, "Peak, MB": megabytes(), "File, MB": len(onnx) / 1e6}
    model = Model.from_onnx(onnx)
    return costs | quality(model.evaluate(test)) | {"Latency, ms": latency(model.predict, test)}


def peer(package: str, name: str, seed: int) -> Figures:
    return import_module(f"benchmarks.{package}_peer").measure(*splits.load(name), seed)


if __name__ == "__main__":
    main()
