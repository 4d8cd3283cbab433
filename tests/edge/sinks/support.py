"""Results to send, and real servers on loopback to send them to."""

import getpass
import json
import signal
import socketserver
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

from paho.mqtt.client import CallbackAPIVersion, Client

from cvsdk.core.annotation import Annotation
from cvsdk.core.prediction import Prediction
from cvsdk.edge.result import Result
from tests.support.waiting import free_port, until

ROOT = Path(__file__).parents[3]
SENDER = """
import sys
from cvsdk.edge.sinks.registry import open_sink
from tests.edge.sinks.support import result

sink = open_sink(sys.argv[1], sys.argv[2])
for line in sys.stdin:
    for frame in range(*map(int, line.split())):
        sink.send(result(frame))
    print("accepted", flush=True)
sink.close()
"""


def result(frame, label="apple", *, annotations=None, image=None):
    annotations = [Annotation(label, score=0.9)] if annotations is None else annotations
    return Result(frame, "camera", 1_800_000_000 + frame, Prediction(annotations, (64, 48), image=image))


def send(sink, frames):
    for frame in frames:
        sink.send(result(frame))


def stored(folder):
    return b"".join(bytes(path) + path.read_bytes() for path in folder.rglob("*") if path.is_file())


@contextmanager
def sender(to, state):
    """Another process with a sink open. `.accept(start, stop)` returns once it has accepted those frames."""
    command = [sys.executable, "-c", SENDER, to, state]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def accept(start, stop):
            print(start, stop, file=process.stdin, flush=True)
            assert process.stdout.readline() == "accepted\n"

        process.accept = accept
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Handler(BaseHTTPRequestHandler):
    """Answers with `server.answer(request)`: a status, and perhaps headers and a body."""

    protocol_version = "HTTP/1.1"

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(
            method=self.command, path=self.path, headers=self.headers, json=json.loads(body or "0")
        )
        answer = self.server.answer(request)
        request.status, headers, reply = answer if isinstance(answer, tuple) else (answer, {}, b"")
        self.server.requests.append(request)
        self.send_response(request.status)
        for name, value in {"Content-Length": len(reply), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = respond  # noqa: N815

    def log_message(self, *_):
        pass


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = lambda request: 200
        self.requests = []

    @property
    def frames(self):
        return [request.json["frame"] for request in self.requests if request.status == 200]


class UnixReceiver(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path, answer):
        super().__init__(path, Handler)
        self.answer, self.requests = answer, []


class Mosquitto:
    """A real broker, and a subscriber with a lasting session that collects all that it passes on."""

    def __init__(self, program, folder, *lines):
        self.program, self.folder = program, folder
        self.port, watch_port = free_port(), free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.messages = []
        self.process = None
        folder.mkdir()
        self.set_passwords({})
        config = [
            f"user {getpass.getuser()}",
            f"log_dest file {folder}/log",
            f"password_file {folder}/passwords",
            f"persistence_location {folder}/",
            "persistence true",
            "allow_anonymous true",
            "max_queued_messages 100000",
            f"listener {watch_port} 127.0.0.1",
            f"listener {self.port} 127.0.0.1",
            *lines,
        ]
        (folder / "conf").write_text("\n".join(config) + "\n")
        self.start()
        subscribed = threading.Event()
        self.watcher = Client(CallbackAPIVersion.VERSION2, "watcher", clean_session=False)
        self.watcher.on_subscribe = lambda *_: subscribed.set()
        self.watcher.on_message = lambda _, __, message: self.messages.append(
            {"topic": message.topic, **json.loads(message.payload)}
        )
        self.watcher.reconnect_delay_set(1, 1)
        self.watcher.connect("127.0.0.1", watch_port)
        self.watcher.subscribe("#", qos=1)
        self.watcher.loop_start()
        until(subscribed.is_set)

    @property
    def frames(self):
        return [message["frame"] for message in self.messages]

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def set_passwords(self, passwords):
        file = self.folder / "passwords"
        file.touch(0o600)
        for user, password in passwords.items():
            subprocess.run([self.program("mosquitto_passwd"), "-b", file, user, password], check=True)
        if self.process:
            reloads = self.log.count("Reloading")
            self.process.send_signal(signal.SIGHUP)
            until(lambda: self.log.count("Reloading") > reloads)

    def start(self):
        (self.folder / "log").write_text("")
        self.process = subprocess.Popen([self.program("mosquitto"), "-c", self.folder / "conf"])
        until(lambda: " running" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def close(self):
        self.watcher.disconnect()
        self.stop()
        self.watcher.loop_stop()
