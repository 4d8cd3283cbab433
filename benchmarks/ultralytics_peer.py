"""The usual alternative to cvsdk's detector: one epoch of YOLO26n at 416 px, and its ONNX export's latency.

It starts from random weights, which do the same work as trained ones. So its quality is not measured.
"""

import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.measuring import Figures, latency, megabytes
from cvsdk import Dataset

SIDE = 416


def measure(train: Dataset, test: Dataset, seed: int) -> Figures:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # With a font in its settings folder, it downloads none.
        Path("Ultralytics").mkdir()
        Path("Ultralytics/Arial.ttf").touch()
        os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false", YOLO_CONFIG_DIR=folder)
        parts = [*(replace(sample, split="train") for sample in train), replace(test[0], split="val")]
        Dataset(parts, "detection").save("data", format="yolo")
        return _measure(test, seed)


def _measure(test: Dataset, seed: int) -> Figures:
    import torch
    from ultralytics import YOLO

    figures: Figures = {}
    started = []

    def start(_trainer: object) -> None:
        # Left alone, Ultralytics keeps one core idle.
        torch.set_num_threads(len(os.sched_getaffinity(0)))
        started.append(time.perf_counter())

    def stop(_trainer: object) -> None:
        figures.update({"Training, s": time.perf_counter() - started[0], "Peak, MB": megabytes()})

    yolo = YOLO("yolo26n.yaml")
    yolo.add_callback("on_train_epoch_start", start)
    yolo.add_callback("on_train_epoch_end", stop)
    yolo.train(data="data/data.yaml", epochs=1, imgsz=SIDE, seed=seed, device="cpu", plots=False, project=Path.cwd())
    exported = Path(yolo.export(format="onnx", imgsz=SIDE, simplify=False))
    model = YOLO(exported, task="detect")
    milliseconds = latency(lambda path: model.predict(path, imgsz=SIDE, verbose=False), test)
    return figures | {"Latency, ms": milliseconds, "File, MB": exported.stat().st_size / 1e6}
