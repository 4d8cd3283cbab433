"""Crashes, lost answers and refusals."""

import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from cvsdk import CredentialsError, DatasetError, NotOwnedError, Project, ProviderError, TrainingError
from tests.aws.support import Crash, manifest
from tests.support import scenes

DATA = scenes.dataset("classification", 9)


def contents(samples):
    return {(sample.name, sample.annotations, sample.split, sample.image.bytes) for sample in samples}


@pytest.fixture
def project(aws):
    project = Project.create("fruit", task="classification")
    project.upload(DATA)
    return project


def test_a_crash_after_any_request_of_a_rebuild_loses_nothing(project, aws, network):
    moved = [replace(DATA[0], split="val"), *DATA[1:]]
    for requests in itertools.count():
        network.crash_after = len(network.requests) + requests
        try:
            project.upload(moved[0])
            break
        except Crash:
            pass
        finally:
            network.crash_after = None
        assert contents(project.dataset()) in (contents(DATA), contents(moved))

        project.upload(replace(DATA[0], split="test"))
        project.remove(DATA[0])
        project.upload(DATA[0])
        assert {kind: len(lines) for kind, lines in aws.entries("fruit").items()} == {"TRAIN": 9, "TEST": 0}

    assert requests > 20
    assert contents(project.dataset()) == contents(moved)


def test_a_delete_that_crashes_can_be_finished(project, aws, network):
    for requests in itertools.count():
        network.crash_after = len(network.requests) + requests
        try:
            project.delete()
            break
        except Crash:
            network.crash_after = None
            if "fruit" not in Project.list():
                break
    network.crash_after = None

    assert Project.list() == []
    assert not any(aws.objects().values())


def test_a_lost_answer_starts_nothing_twice(aws, cvsdk_emulator):
    once = ["CreateProject", "CreateProjectVersion", "StartProjectVersion", "DeleteProjectVersion", "DeleteProject"]
    again = ["CreateBucket", "CreateDataset", "UpdateDatasetEntries", "DeleteDataset", "StopProjectVersion"]
    for operation in [*once, *again, "DeleteBucket", *["PutObject"] * 3]:
        cvsdk_emulator.inject("lose_answer", operation, count=1)

    project = Project.create("fruit", task="classification")
    project.upload(DATA)
    with project.train().deploy():
        assert project.predict(DATA[0].image).top.label == "apple"
    assert contents(project.dataset()) == contents(DATA)
    project.delete()

    assert [len(cvsdk_emulator.requests(operation)) for operation in once] == [1] * len(once)
    assert (aws.objects(), Project.list()) == ({}, [])


def test_throttles_and_server_faults_are_ridden_out(project, cvsdk_emulator):
    cvsdk_emulator.inject("error", "CreateProjectVersion", count=1)
    cvsdk_emulator.inject("throttle", probability=0.4)

    project.train()

    assert len(project.versions()) == 1


def test_a_failed_training_raises_and_is_free(project, cvsdk_emulator):
    cvsdk_emulator.inject("fail_training")

    with pytest.raises(TrainingError, match="told"):
        project.train()

    assert [version.status for version in project.versions()] == ["failed"]
    assert cvsdk_emulator.cost().total == 0
    project.delete()


def test_every_slow_job_is_waited_for(aws, cvsdk_emulator):
    cvsdk_emulator.configure(progression=0.06)
    project = Project.create("fruit", task="classification")

    project.upload(DATA)
    with project.train().deploy():
        assert project.predict(DATA[0].image).top.label == "apple"
    project.delete()

    assert (aws.objects(), aws.rekognition.describe_projects()["ProjectDescriptions"]) == ({}, [])


@pytest.mark.parametrize(("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
def test_a_model_that_is_interrupted_while_starting_is_stopped(project, aws, cvsdk_emulator, number, raised):
    version, arn = project.train(), aws.describe("fruit")["ProjectArn"]
    cvsdk_emulator.configure(progression="manual")

    def interrupt():
        while aws.version(arn, version.name)["Status"] != "STARTING":
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, number)
        time.sleep(0.2)
        cvsdk_emulator.configure(progression="instant")

    with ThreadPoolExecutor(1) as pool:
        pool.submit(interrupt)
        with pytest.raises(raised), version.deploy():
            pytest.fail("It started.")

    described = aws.version(arn, version.name)
    assert (described["Status"], cvsdk_emulator.cost().running) == ("STOPPED", [])
    tags = aws.rekognition.list_tags_for_resource(ResourceArn=described["ProjectVersionArn"])["Tags"]
    assert list(tags) == ["cvsdk:format"]


@pytest.mark.parametrize("units", [1, 2])
def test_a_deployment_that_somebody_restarted_is_not_ours(project, aws, units):
    version, arn = project.train(), aws.describe("fruit")["ProjectArn"]
    version.deploy()
    model = aws.version(arn, version.name)["ProjectVersionArn"]
    aws.rekognition.stop_project_version(ProjectVersionArn=model)
    assert aws.version(arn, version.name)["Status"] == "STOPPED"
    aws.rekognition.start_project_version(ProjectVersionArn=model, MinInferenceUnits=units)

    with pytest.raises(NotOwnedError):
        version.undeploy()

    aws.rekognition.stop_project_version(ProjectVersionArn=model)
    version.deploy()
    version.undeploy()
    assert not version.deployed


def stale(aws, version, **changes):
    described = aws.version(aws.describe("fruit")["ProjectArn"], version.name)
    return {"ProjectVersionDescriptions": [described | {"CreationTimestamp": 0, "TrainingEndTimestamp": 0} | changes]}


def test_an_earlier_failure_to_start_is_not_taken_for_this_ones(project, aws, network):
    version = project.train()
    for answer in [stale(aws, version, Status="FAILED")] * 6:
        network.answer("DescribeProjectVersions", answer)

    with version.deploy():
        assert version.deployed


def test_a_start_that_somebody_else_won_is_left_running(project, aws, network):
    version, arn = project.train(), aws.describe("fruit")["ProjectArn"]
    before = stale(aws, version)
    aws.start(arn, version.name)
    for _ in range(3):
        network.answer("DescribeProjectVersions", before)

    with pytest.raises(NotOwnedError, match="Somebody else"):
        version.deploy()

    assert version.deployed
    with pytest.raises(NotOwnedError):
        version.undeploy()


def test_lines_that_aws_drops_are_reported_and_sent_again(project, aws, network):
    network.answer("UpdateDatasetEntries", {})

    with pytest.raises(ProviderError, match="left 1 of 1 images out"):
        project.upload(scenes.sample("classification", 9))
    project.train()

    assert sum(map(len, aws.entries("fruit").values())) == 10


def test_labels_that_aws_rejects_stop_a_training(project, aws):
    line = aws.entries("fruit")["TRAIN"]["0-0.jpg"]
    del line["label-0-metadata"]["confidence"]
    changes = {"GroundTruth": manifest([line])}
    aws.rekognition.update_dataset_entries(DatasetArn=aws.datasets("fruit")["TRAIN"], Changes=changes)

    with pytest.raises(DatasetError, match=r"apple/0-0\.jpg"):
        project.train()

    assert project.versions() == []


def test_no_image_goes_to_a_default_bucket_that_another_account_owns(aws, network):
    project = Project.create("fruit", task="classification")
    network.answer("HeadBucket", b"", 403)

    with pytest.raises(CredentialsError, match=r"another account.*`bucket`"):
        project.upload(DATA)
    assert network.sent("PutObject") == []

    project.upload(DATA)
    assert {request.headers["x-amz-expected-bucket-owner"] for request in network.sent("PutObject")} == {
        b"123456789012"
    }
