"""Models, videos and cameras for the pipeline's tests."""

import base64
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
import onnx
import PIL.Image
from onnx import TensorProto, helper, numpy_helper

from cvsdk.runtime.packages.native import METADATA_KEY, ModelCard
from tests.support import scenes
from tests.support.waiting import until

COLOURS = {"red": (220, 20, 20), "green": (20, 220, 20), "blue": (20, 20, 220)}


def colour_model(path, labels=tuple(COLOURS), task="classification"):
    """Writes a classifier that scores an image's three channels."""
    nodes = [
        helper.make_node("Cast", ["image"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["floats"], ["means"], axes=[1, 2], keepdims=0),
        helper.make_node("Mul", ["means", "scale"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["scores"]),
    ]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info("image", TensorProto.UINT8, [1, 16, 16, 3])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, 3])],
        [numpy_helper.from_array(np.float32(1 / 40), "scale")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {METADATA_KEY: ModelCard(task, list(labels), "tiny", []).to_json()})
    onnx.save(model, path)
    return path


def plain(colour, size=(64, 48)):
    return PIL.Image.new("RGB", size, COLOURS.get(colour, colour))


def photos(folder, colours):
    folder.mkdir(parents=True, exist_ok=True)
    for number, colour in enumerate(colours):
        plain(colour).save(folder / f"{number:03}.jpg")
    return folder


def video(path, colours, *, rate=10, codec="libx264", rotation=None):
    """One frame for each colour or picture."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, width=64, height=48)
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            stream.set_display_rotation(rotation)
        for colour in colours:
            picture = colour if isinstance(colour, PIL.Image.Image) else plain(colour)
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return path


def tops(results):
    return [result.prediction.top and result.prediction.top.label for result in results]


def sees(results, label):
    """Waits for a new result with this label on top."""
    start = len(results)
    until(lambda: label in tops(results[start:]))


@contextmanager
def running(pipeline):
    raised = []

    def run():
        try:
            pipeline.run()
        except Exception as error:  # noqa: BLE001
            raised.append(error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield pipeline
    finally:
        pipeline.stop()
        thread.join(60)
    assert not thread.is_alive()
    assert not raised


class Camera:
    """An MJPEG camera on loopback. Set `colour` to change the scene, and to None to make it stall."""

    def __init__(self, port=0, login=None, tls=None):
        self.colour, self.connections, self.refusals = "red", 0, 0
        self._login = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        self._closed = threading.Event()
        handler = type("Handler", (BaseHTTPRequestHandler,), {"do_GET": lambda request: self._serve(request)})
        handler.log_message = lambda *_: None
        self._server = ThreadingHTTPServer(("127.0.0.1", port), handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}/video"

    def _serve(self, request):
        if self._login and request.headers["Authorization"] != self._login:
            self.refusals += 1
            request.send_response(401)
            request.send_header("WWW-Authenticate", 'Basic realm="camera"')
            request.end_headers()
            return
        self.connections += 1
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        with suppress(OSError):
            while not self._closed.wait(0.02):
                if colour := self.colour:
                    data = scenes.encode(plain(colour))
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(data)}\r\n\r\n"
                    request.wfile.write(head.encode() + data + b"\r\n")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()
