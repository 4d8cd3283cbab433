"""The pipeline from Python: files, rules, failures and the swap of a model."""

import gc
import hashlib
import json
import logging
import os
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest

from cvsdk import ConfigError, ImageError, InputError, Model, ModelError, StateError
from cvsdk.edge import Pipeline, Sink
from cvsdk.edge.swap import WatchedModel
from tests.edge.rigs import Camera, colour_model, photos, plain, running, sees, tops, video
from tests.support.waiting import free_port, until

CYCLE = ["red", "green", "green", "blue"]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr("cvsdk.edge.swap.WATCH_SECONDS", 0.02)
    return colour_model(tmp_path / "model.onnx")


class Quiet(Sink, list):
    """Asks for changes only, as speech and network sinks do."""

    changes_only = True
    closed = False
    __repr__ = object.__repr__

    def send(self, result):
        self.append(result)

    def close(self):
        self.closed = True


def results_of(model, source, **options):
    results = []
    Pipeline(model, source, results.append, **options).run()
    return results


def test_a_folder_gives_what_predict_gives_in_order(model, tmp_path):
    folder = photos(tmp_path / "photos", CYCLE * 10)
    (folder / "._000.jpg").write_bytes(b"left by macOS")
    results, files = results_of(model, folder), sorted(folder.glob("0*"))

    assert [(result.frame, result.source) for result in results] == list(enumerate(map(str, files)))
    assert [result.prediction for result in results] == list(Model.load(model).predict_many(files))


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.ts", "mpeg2video"), ("a.avi", "mjpeg")])
def test_a_video_loses_no_frame(model, tmp_path, name, codec):
    results = results_of(model, video(tmp_path / name, CYCLE * 10, rate=25, codec=codec))
    assert tops(results) == CYCLE * 10
    assert [result.frame for result in results] == list(range(40))


def test_a_film_from_a_phone_is_turned_upright(model, tmp_path):
    picture = plain("red")
    picture.paste(plain("blue", (32, 48)), (32, 0))
    (result,) = results_of(model, video(tmp_path / "a.mp4", [picture], rotation=90))
    pixels = result.prediction.image.pixels
    assert pixels.shape == (64, 48, 3)
    assert (pixels[5, 24].argmax(), pixels[-5, 24].argmax()) == (2, 0)


def test_an_iterator_is_not_read_ahead_and_may_reuse_its_array(model):
    results = []

    def camera():
        array = np.zeros((48, 64, 3), np.uint8)
        for number, colour in enumerate(CYCLE):
            assert len(results) == number
            array[:] = plain(colour)
            yield array

    Pipeline(model, camera(), results.append).run()
    assert tops(results) == CYCLE


def test_an_unreadable_photo_is_reported_after_the_others_are_done(model, tmp_path, caplog):
    folder, results = photos(tmp_path / "photos", CYCLE), []
    (folder / "001.jpg").write_text("not a photo")
    with pytest.raises(ImageError, match="1 of 4"):
        Pipeline(model, folder, results.append).run()
    assert [result.frame for result in results] == [0, 2, 3]
    assert "001.jpg" in caplog.text


def test_a_video_that_breaks_off_gives_its_first_frames_and_an_error(model, tmp_path):
    path, results = video(tmp_path / "a.mkv", ["red"] * 50, codec="mjpeg"), []
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="frames") as raised:
        Pipeline(model, path, results.append).run()
    assert len(results) > 10
    assert f"after {len(results)} frames" in str(raised.value)


def test_each_sink_has_its_own_rules_and_defaults(model, tmp_path):
    film = video(tmp_path / "a.mp4", ["red"] * 10 + ["green"] * 2 + ["red"] * 5 + ["blue"] * 10 + ["green"] * 10)
    every, quiet, hasty, chatty = [], Quiet(), Quiet(), Quiet()
    sinks = [every.append, quiet, {"to": hasty, "debounce": 0, "ignore": []}, {"to": chatty, "changes_only": False}]

    Pipeline(model, film, sinks, ignore="blue").run()

    assert len(every) == len(chatty) == 37
    assert [(result.frame, len(result.prediction)) for result in quiet] == [(5, 1), (22, 0), (32, 1)]
    assert tops(hasty) == ["red", "green", "red", "blue", "green"]
    assert quiet.closed


def test_photos_are_not_debounced(model, tmp_path):
    quiet = Quiet()
    Pipeline(model, photos(tmp_path / "photos", CYCLE), quiet).run()
    assert tops(quiet) == ["red", "green", "blue"]


def test_stillness_skips_predictions_but_no_result_and_no_slow_change(model, tmp_path):
    fade = [(220 - step, 20, 20 + step) for step in range(0, 201, 4)]
    results = []
    status = Pipeline(model, video(tmp_path / "a.mp4", ["red"] * 60 + fade), results.append, skip_still=True).run()

    assert len(results) == 111
    assert (tops(results)[0], tops(results)[-1]) == ("red", "blue")
    assert 85 < status["still"] < 100
    assert Pipeline(model, video(tmp_path / "b.mp4", ["red"] * 60), print, skip_still=True).run()["still"] == 58


def test_what_a_rate_cap_holds_back_is_sent_although_the_camera_has_stalled(model):
    every, capped = [], Quiet()

    def direct(result):
        every.append(result)
        camera.colour = "green" if tops(every)[-1] == "red" else None

    with (
        Camera() as camera,
        running(Pipeline(model, camera.url, [direct, {"to": capped, "debounce": 0, "max_rate": 2}])),
    ):
        until(lambda: tops(capped) == ["red", "green"])


def test_a_failing_sink_ends_a_run_on_files_but_not_a_live_one(model, tmp_path, caplog):
    def broken(_result):
        raise RuntimeError("out of order")

    quiet, results = Quiet(), []
    pipeline = Pipeline(model, photos(tmp_path / "photos", CYCLE), [broken, quiet])
    with pytest.raises(RuntimeError, match="out of order"):
        pipeline.run()
    assert quiet.closed
    assert (pipeline.status()["phase"], "out of order" in pipeline.status()["error"]) == ("failed", True)

    with Camera() as camera, running(Pipeline(model, camera.url, [broken, results.append])) as pipeline:
        until(lambda: len(results) > 5)
    assert pipeline.status()["sinks"][0]["errors"] == len(results)
    assert caplog.text.count("out of order") == 1


def test_a_new_model_is_swapped_in_even_in_a_still_scene_and_a_bad_one_is_not(model, monkeypatch):
    monkeypatch.setattr("cvsdk.edge.scorer.RENEW_SECONDS", 3600)
    results = []
    with Camera() as camera, running(Pipeline(model, camera.url, results.append, skip_still=True)) as pipeline:

        def refused(reason):
            until(lambda: reason in (pipeline.status()["model"]["error"] or ""))
            sees(results, "red")

        until(lambda: pipeline.status()["still"])
        model.write_bytes(model.read_bytes()[:100])
        refused("cannot load")
        colour_model(model, task="multilabel")
        refused("task is multilabel")
        colour_model(model, labels=["one", "too few"])
        until(lambda: "task is" not in pipeline.status()["model"]["error"])
        model.unlink()
        refused("Cannot read")
        colour_model(model, labels=["rot", "grün", "blau"])
        sees(results, "rot")

    saved = json.loads((pipeline.state / "status.json").read_text())
    assert saved["model"]["digest"] == hashlib.sha256(model.read_bytes()).hexdigest()
    assert (saved["model"]["swaps"], saved["model"]["error"], saved["errors"]) == (1, None, 0)
    assert (saved["pid"], saved["phase"], saved["frames"]) == (os.getpid(), "stopped", len(results))


def test_a_watched_folder_and_the_end_of_its_thread(model, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    Path("export").mkdir()
    model.rename("export/first.onnx")
    before = set(threading.enumerate())
    watched = WatchedModel("export")
    (thread,) = set(threading.enumerate()) - before

    Path("export/first.onnx").unlink()
    colour_model("export/second.onnx", labels="abc")
    until(lambda: "Swapped" in caplog.text)
    assert watched.predict(plain("blue")).top.label == "c"

    del watched
    gc.collect()
    until(lambda: not thread.is_alive())


def test_runs_do_not_share_a_state_folder(model):
    first, second = (Pipeline(model, [plain("red")], print) for _ in range(2))
    assert first.state != second.state
    with pytest.raises(ConfigError, match="Another run"):
        Pipeline(model, [], state=first.state)
    first.run()
    second.run()
    assert Pipeline(model, []).state == first.state
    with pytest.raises(StateError):
        first.run()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treshold": 0.5}, "no setting `treshold`"),
        ({"threshold": 50}, "from 0 to 1"),
        ({"debounce": 1}, "photos"),
        ({"debounce": 1, "changes_only": False}, "contradicts"),
        ({"max_rate": 0}, "greater than 0"),
        ({"size": "640x480"}, "does not apply"),
        ({"host": "127.0.0.1"}, "applies to the preview"),
        ({"model_key_env": "HOME"}, "at a URL"),
    ],
)
def test_no_setting_is_ignored(model, options, message):
    with pytest.raises(ConfigError, match=message):
        Pipeline(model, [plain("red")], **options)


def test_what_is_no_source_or_no_model(model):
    Path("empty").mkdir()
    Path("notes.txt").write_text("hello\n" * 500)
    for source in ("missing.mp4", "empty", "notes.txt", model, "", plain("red"), np.zeros((4, 4, 3), np.uint8)):
        with pytest.raises(InputError):
            Pipeline(model, source).run()
    with pytest.raises(ModelError):
        Pipeline("missing.onnx", [])


@pytest.mark.parametrize("options", [{"threshold": {"Red": 0.5}}, {"sinks": {"to": "stdout", "ignore": "Red"}}])
def test_a_rule_names_a_label_of_the_model(model, options):
    with pytest.raises(InputError, match="Did you mean 'red'"):
        Pipeline(model, [plain("red")], **options)


def test_a_new_model_without_a_label_that_a_rule_names_is_refused(model):
    with Camera() as camera, running(Pipeline(model, camera.url, Quiet(), ignore="blue")) as pipeline:
        colour_model(model, labels=["red", "green", "background"])
        until(lambda: "no label 'blue'" in (pipeline.status()["model"]["error"] or ""))
    assert pipeline.status()["model"]["swaps"] == 0


def test_the_label_file_that_a_sidecar_names_is_watched_and_is_part_of_the_digest(model):
    graph = onnx.load(model)
    del graph.metadata_props[:]
    onnx.save(graph, model)
    sidecar = 'family = "classifier"\nresize = "stretch"\ncolours = "rgb"\nlogits = false\nlabels = "Colours.txt"'
    Path(f"{model}.toml").write_text(sidecar)
    (names := model.with_name("colours.txt")).write_text("red\ngreen\nblue")
    watched = WatchedModel(model)
    before = watched.digest

    names.write_text("rot\ngelb\nblau")

    until(lambda: watched.swaps)
    assert (watched.labels, watched.digest != before) == (["rot", "gelb", "blau"], True)


def test_a_watched_model_does_not_keep_its_file_in_memory(model):
    graph = onnx.load(model)
    graph.doc_string = " " * 5_000_000
    onnx.save(graph, model)
    WatchedModel(model).close()  # For the imports.
    tracemalloc.start()
    watched = WatchedModel(model)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (watched.predict(plain("red")).top.label, held < 1_000_000) == ("red", True)


def test_snapshots_are_of_changes_on_a_camera_and_of_every_frame_of_a_file(model):
    with Camera() as camera, running(Pipeline(model, camera.url, "snapshots:live")) as pipeline:
        until(lambda: pipeline.status()["frames"] > 40)
    Pipeline(model, video(Path("a.mp4"), ["red"] * 3), "snapshots:film").run()
    assert [len(list(Path(folder).iterdir())) for folder in ("live", "film")] == [1, 3]


def test_the_status_shows_a_failing_network_sink_and_a_later_run_finds_a_second_run_s_messages(model):
    broker = {"to": f"mqtt://127.0.0.1:{free_port()}/fruit", "linger": 0}
    first = Pipeline(model, [], print)
    with Camera() as camera, running(Pipeline(model, camera.url, broker)) as second:
        assert until(lambda: second.status()["error"]).startswith(second.status()["sinks"][0]["name"])
    first.run()

    later = Pipeline(model, [], broker)
    assert later.state == first.state != second.state
    assert later.run()["sinks"][0]["waiting"] == 1


def test_both_runs_that_share_a_stuck_outbox_say_so(model, monkeypatch):
    monkeypatch.setattr("cvsdk.edge.sinks.courier.GRACE_SECONDS", 0.1)
    broker = {"to": f"mqtt://127.0.0.1:{free_port()}/fruit", "linger": 0}
    with Camera() as camera, running(Pipeline(model, camera.url, broker)) as first:
        until(lambda: "Cannot reach" in (first.status()["error"] or ""))
        with running(Pipeline(model, camera.url, broker)) as second:
            until(lambda: "Another run" in (second.status()["error"] or ""))
