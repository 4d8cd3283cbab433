"""What happens to one request while others wait, train or reset."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest

from cvsdk import Project
from cvsdk.workspace.workspace import Workspace
from cvsdk_emulator import Emulator
from tests.support import scenes
from tests.support.waiting import until

KEY = {"Training-Key": "any"}


@pytest.fixture
def long_holds(stalled_training, monkeypatch):
    monkeypatch.setattr("cvsdk_emulator.backend.POLL_HOLD_SECONDS", 60)
    return stalled_training


def iteration_in_training(emulator):
    Project.create("fruit", task="classification", profile="azure").upload(scenes.dataset("classification"))
    trainer = emulator.azure_trainer()
    project = trainer.get_projects()[0].id
    iteration = trainer.train_project(project).id
    return f"{emulator.url}/customvision/v3.3/training/projects/{project}/iterations/{iteration}"


def test_more_held_polls_than_threads_keep_nobody_else_waiting(cvsdk_emulator, long_holds):
    url = iteration_in_training(cvsdk_emulator)
    with ThreadPoolExecutor(50) as pool, httpx.Client(headers=KEY, timeout=None) as client:
        polls = [pool.submit(client.get, url) for _ in range(50)]
        until(lambda: len(cvsdk_emulator.requests("GetIteration")) == 50)

        assert cvsdk_emulator.rekognition().describe_projects()["ProjectDescriptions"] == []
        assert not any(poll.done() for poll in polls)

        long_holds.set()
        assert {poll.result().json()["status"] for poll in polls} == {"Completed"}


@pytest.mark.parametrize("ending", ["reset", "exit"])
def test_a_held_poll_learns_that_its_training_was_stopped(long_holds, ending):
    with ThreadPoolExecutor(1) as pool:
        with Emulator(preset="tiny", environment=True) as emulator:
            poll = pool.submit(httpx.get, iteration_in_training(emulator), headers=KEY, timeout=None)
            until(lambda: emulator.requests("GetIteration"))
            if ending == "reset":
                emulator.reset()
        assert poll.result().json()["status"] == "Failed"


def test_a_delayed_request_leaves_nothing_behind_a_reset(cvsdk_emulator):
    url = f"{cvsdk_emulator.url}/customvision/v3.3/training/projects?name=late"
    cvsdk_emulator.inject("latency", "CreateProject", seconds=2)

    def create():
        with suppress(httpx.TransportError):
            httpx.post(url, headers=KEY, timeout=None)

    (late := threading.Thread(target=create)).start()
    until(cvsdk_emulator.requests)
    cvsdk_emulator.reset()
    late.join()

    assert cvsdk_emulator.azure_trainer().get_projects() == []


def test_health_answers_while_a_small_upload_waits_for_the_database(cvsdk_emulator, tmp_path):
    s3 = cvsdk_emulator.s3()
    s3.create_bucket(Bucket="photos")
    # All workspaces of a process share one lock.
    with ThreadPoolExecutor(1) as pool:
        with Workspace(tmp_path).transaction():
            put = pool.submit(s3.put_object, Bucket="photos", Key="small", Body=b"data")
            until(lambda: "PutObject" in httpx.get(f"{cvsdk_emulator.url}/_cvsdk/requests", timeout=30).text)
            time.sleep(0.2)  # Its body follows its head.
            assert httpx.get(f"{cvsdk_emulator.url}/_cvsdk/health", timeout=30).is_success
        assert put.result()["ETag"]
