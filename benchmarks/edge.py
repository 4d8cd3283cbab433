"""The edge runtime beside Ultralytics, on one YOLO26n ONNX file at 416 px. Linux only.

    python -m venv peer && peer/bin/pip install ultralytics onnx onnxruntime
    python benchmarks/edge.py --peer peer/bin/python

Each measurement is a process of its own, and imports only what it measures.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from measuring import median_milliseconds, megabytes

MODEL = "yolo26n.onnx"
THRESHOLD = 0.5
FRAMES = 200
CAMERA_FPS = 100
LONG_RUN = 50_000
OFFLINE = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "ORT_DISABLE_TELEMETRY": "1"}

Figures = dict[str, float]


def photos(predict: Callable[[str], Any]) -> Figures:
    boxes = len(predict("small.jpg"))
    first = time.time() - float(os.environ["STARTED"])
    small = median_milliseconds(predict, ["small.jpg"] * 50)
    large = median_milliseconds(predict, ["large.jpg"] * 10)
    return {"first": first, "boxes": boxes, "small": small, "large": large, "peak": megabytes()}


def ours() -> Figures:
    from cvsdk import Model

    model = Model.load(MODEL)
    return photos(lambda path: model.predict(path, THRESHOLD))


def their_model() -> Callable[..., Any]:
    from ultralytics import YOLO

    return partial(YOLO(MODEL, task="detect").predict, conf=THRESHOLD, imgsz=416, verbose=False)


def theirs() -> Figures:
    predict = their_model()
    return photos(lambda path: predict(path)[0])


def their_stream(source: str) -> Figures:
    predict = their_model()
    return {"rate": rate(lambda note: [*map(note, predict(source, stream=True))]), "peak": megabytes()}


def their_folder() -> Figures:
    return their_stream("folder")


def their_video() -> Figures:
    return their_stream("video.mp4")


def rate(run: Callable[[Callable[[Any], None]], object]) -> float:
    """Results a second, from the first result to the last."""
    moments: list[float] = []
    run(lambda _: moments.append(time.perf_counter()))
    return (len(moments) - 1) / (moments[-1] - moments[0])


def bare() -> Figures:
    """ONNX Runtime on a ready tensor, with the cores on one frame or each on its own: whichever is faster."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np
    import onnxruntime

    def frames_a_second(threads: int, streams: int) -> float:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(MODEL, options)
        with ThreadPoolExecutor(streams) as pool:
            return rate(lambda note: [*pool.map(lambda _: note(session.run(None, inputs)), range(FRAMES))])

    cores = len(os.sched_getaffinity(0))
    inputs = {"images": np.random.default_rng(0).random((1, 3, 416, 416), np.float32)}
    return {"rate": max(frames_a_second(cores, 1), frames_a_second(1, cores))}


def edge_run(source: str, sink: Callable[[Any], object]) -> None:
    import cvsdk.cli.main  # noqa: F401 - the command carries this too
    from cvsdk.edge import Pipeline

    Pipeline(MODEL, source, sink, threshold=THRESHOLD, state="state").run()


def piped(source: str) -> Figures:
    return {"rate": rate(partial(edge_run, source)), "peak": megabytes()}


def photo() -> Figures:
    edge_run("small.jpg", repr)
    return {"peak": megabytes()}


def folder() -> Figures:
    return piped("folder")


def video() -> Figures:
    return piped("video.mp4")


def live() -> Figures:
    """From a camera's sending a frame to the sink's getting its result. The camera is faster than the model."""
    from contextlib import suppress
    from http.server import BaseHTTPRequestHandler, HTTPServer

    from cvsdk.edge import Pipeline

    jpeg, lags = Path("small.jpg").read_bytes(), []

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")
            with suppress(OSError):
                while True:
                    stamped = jpeg + b"%020d" % time.monotonic_ns()
                    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(stamped)
                    self.wfile.write(head + stamped + b"\r\n")
                    time.sleep(1 / CAMERA_FPS)

    def note(result: Any) -> None:
        lags.append((time.monotonic_ns() - int(result.prediction.image.bytes[-20:])) / 1e6)
        if len(lags) == FRAMES:
            pipeline.stop()

    camera = HTTPServer(("127.0.0.1", 0), Camera)
    threading.Thread(target=camera.serve_forever, daemon=True).start()
    pipeline = Pipeline(MODEL, f"http://127.0.0.1:{camera.server_port}/", note, state="state")
    pipeline.run()
    return {"median": statistics.median(lags), "p95": statistics.quantiles(lags, n=20)[-1]}


def long_run() -> Figures:
    from cvsdk.edge import Pipeline

    memory: Figures = {}

    def frames() -> Iterator[bytes]:
        jpeg = Path("tiny.jpg").read_bytes()
        for number in range(1, LONG_RUN + 1):
            if number in (1000, LONG_RUN):
                memory["early" if number == 1000 else "late"] = megabytes("VmRSS")
            yield jpeg

    Pipeline("tiny.onnx", frames(), lambda result: json.dumps(result.to_dict()), state="state").run()
    return memory


def prepare() -> Figures:
    """A folder and a video that pan across the small photo, and a tiny detector for the long run."""
    import av
    import numpy as np
    import onnx
    import PIL.Image

    Path("folder").mkdir()
    picture = PIL.Image.open("small.jpg")
    with av.open("video.mp4", "w") as film:
        stream = film.add_stream("libx264", 30, width=picture.width, height=picture.height)
        for number in range(FRAMES):
            frame = PIL.Image.fromarray(np.roll(picture, 2 * number, axis=1))
            frame.save(f"folder/{number:04}.jpg", quality=90)
            film.mux(stream.encode(av.VideoFrame.from_image(frame)))
        film.mux(stream.encode())
    picture.resize((64, 48)).save("tiny.jpg")
    tiny = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 13], metadata_props: ["task": "detect", "names": "['thing']"]>
        tiny (float[1, 3, 32, 32] images) => (float[1, 1, 6] found) {
            row = Constant <value = float[1, 1, 6] {8, 8, 40, 40, 2, 0}> ()
            brightness = ReduceMean <keepdims = 0> (images)
            found = Mul (row, brightness)
        }""")
    onnx.save(tiny, "tiny.onnx")
    return {}


def report(peer: str, scratch: str, rounds: int) -> None:
    def run(python: str, script: Path, *arguments: str) -> str:
        environment = {**os.environ, **OFFLINE, "YOLO_CONFIG_DIR": scratch, "STARTED": str(time.time())}
        # Both sides start from compiled bytecode, as after a pip install.
        environment |= {"PYTHONPYCACHEPREFIX": f"{scratch}/bytecode", "PYTHONDONTWRITEBYTECODE": ""}
        command = [python, "-P", script, *arguments]
        return subprocess.run(
            command, cwd=scratch, env=environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def measure(step: Callable[[], Figures]) -> Figures:
        print(step.__name__, file=sys.stderr)
        python = peer if step.__name__.startswith("their") else sys.executable
        return json.loads(run(python, here, "--step", step.__name__).splitlines()[-1])

    here = Path(__file__).absolute()
    run(peer, here.with_name("edge_peer.py"), scratch)
    for step in (prepare, photo, ours, theirs):
        measure(step)
    # In turns, so that a busy spell of the machine falls on both sides.
    steps = (ours, theirs, bare, photo, folder, their_folder, video, their_video, live)
    turns = [[measure(step) for step in steps] for _ in range(rounds)]
    us, them, alone, one, stills, their_stills, film, their_film, lag = (
        {key: statistics.median(figures[key] for figures in step) for key in step[0]}
        for step in zip(*turns, strict=True)
    )
    memory = measure(long_run)

    print("| | cvsdk | Ultralytics | |\n|---|---|---|---|")
    for title, key, unit in [
        ("Process start to first prediction", "first", "{:.2f} s"),
        ("Peak memory, over both JPEGs", "peak", "{:.0f} MB"),
        ("A JPEG of 640 x 480", "small", "{:.1f} ms"),
        ("A JPEG of 12 megapixels", "large", "{:.0f} ms"),
    ]:
        print(f"| {title} | {unit.format(us[key])} | {unit.format(them[key])} | 1 : {them[key] / us[key]:.1f} |")
    for title, figures, other in [
        ("A folder of those small JPEGs", stills, their_stills["rate"]),
        ("An H.264 video of that size", film, their_film["rate"]),
    ]:
        share = f"{figures['rate'] / alone['rate']:.0%} of the bare model's {alone['rate']:.0f}"
        print(f"| {title}, frames a second | {figures['rate']:.0f} | {other:.0f} | {share} |")
    peaks = [f"{figures['peak']:.0f} MB" for figures in (one, stills, film, their_stills, their_film)]
    print(f"| Peak memory of a run: one photo, folder, video | {', '.join(peaks[:3])} | -, {', '.join(peaks[3:])} | |")
    lags = f"{lag['median']:.0f} ms, {lag['p95']:.0f} ms"
    times = f"{lag['median'] / us['small']:.1f} and {lag['p95'] / us['small']:.1f} times the small JPEG's"
    print(f"| Lag on a live stream: median, 95th percentile | {lags} | | {times} |")
    print(f"| Memory after 1,000 and {LONG_RUN:,} frames | {memory['early']:.1f} MB, {memory['late']:.1f} MB | | |")
    print(f"Boxes in the small JPEG: {us['boxes']:.0f} and {them['boxes']:.0f}", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--peer", help="an interpreter that has ultralytics, onnx and onnxruntime")
    choice.add_argument("--step", help="take one measurement, in the current folder")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of so many")
    options = parser.parse_args()
    if options.step:
        print(json.dumps(globals()[options.step]()))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            report(str(Path(options.peer).absolute()), scratch, options.rounds)
