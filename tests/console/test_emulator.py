"""The console as the emulator serves it."""

import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from cvsdk import Dataset, Model, Project
from cvsdk_emulator import Emulator
from tests.console.user import User
from tests.support import scenes

pytest_plugins = ["tests.console.browser"]

KEY = "a-key-for-this-test"
CLOUDS = ["azure", "aws", "google"]


@pytest.fixture
def api(cvsdk_emulator):
    with httpx.Client(base_url=f"{cvsdk_emulator.url}/_cvsdk/api/", timeout=120) as client:
        yield client


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_clouds_project_shows_as_soon_as_it_exists_and_can_only_be_read(cvsdk_emulator, api, page, cloud, capsys):
    user = User(page, f"{cvsdk_emulator.url}/_cvsdk")
    page.goto(user.url)
    user.sees("From photos to a model")
    data = scenes.dataset("classification")
    Path("photo.jpg").write_bytes(scenes.sample("classification", 1, seed=1).image.bytes)

    project = Project.create("fruit", task=data.task, profile=cloud)
    user.sees("No images yet")
    project.upload(data)
    project.train(None if cloud == "aws" else "edge")
    user.open()
    user.filter("lime")
    expect(user.tiles).to_have_count(16)
    expect(user.tiles.first.locator("img")).to_have_js_property("naturalWidth", 320)
    expect(page.get_by_role("button", name="Add images")).to_have_count(0)
    user.go("Check")
    user.sees("Found nothing wrong")
    user.go("Train")
    expect(page.locator(".labels th[scope=row]")).to_have_text(scenes.LABELS)
    user.go("Test")
    user.choose("Choose a photo", "photo.jpg")
    expect(page.locator(".answers li").first).to_contain_text("lime")
    user.go("Export")
    downloaded = Dataset.load(user.download("Download dataset"))
    assert {s.image.digest: s.annotations for s in downloaded} == {s.image.digest: s.annotations for s in data}
    if cloud == "aws":
        user.sees("exports no model")
    else:
        assert Model.load(user.download("Download fruit-")).predict("photo.jpg").top.label == "lime"
    with project.version().deploy():
        assert [one["cloud"] for one in api.get("activity").json()["running"]] == [cloud]
    exec(page.locator("pre").filter(has_text="Project.open").inner_text(), {})
    assert capsys.readouterr().out.startswith("lime ")

    (listed,) = api.get("projects").json()
    changes = [("PATCH", "/images", {"edits": []}), ("POST", "/versions", {"preset": "tiny"}), ("DELETE", "", None)]
    for method, path, body in changes:
        assert "emulated cloud" in api.request(method, f"projects/{listed['id']}{path}", json=body).json()["message"]


@pytest.mark.parametrize("task", ["multilabel", "detection"])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_project_is_listed_once_with_its_labels_as_they_are_now(api, cloud, task):
    project = Project.create("fruit", task=task, profile=cloud)
    (before,) = api.get("projects").json()
    project.upload(scenes.dataset(task, 6))
    project.rename_label("lime", "pear")

    (listed,) = api.get("projects").json()
    images = api.get(f"projects/{listed['id']}/images").json()

    assert listed == before == {"id": listed["id"], "source": cloud, "name": "fruit", "task": task}
    shown = {image["digest"]: {(one["label"], bool(one["box"])) for one in image["annotations"]} for image in images}
    assert shown == {s.image.digest: {(a.label, bool(a.box)) for a in s.annotations} for s in project.dataset()}


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_model_that_its_cloud_would_not_export_cannot_be_downloaded(api, cloud):
    project = Project.create("fruit", task="classification", profile=cloud)
    project.upload(scenes.dataset("classification"))
    project.train("accurate")
    path = f"projects/{api.get('projects').json()[0]['id']}/versions"

    answer = api.get(f"{path}/{api.get(path).json()[0]['id']}/model")

    assert (answer.status_code, "exports" in answer.json()["message"]) == (400, True)


def test_what_azures_own_client_makes_is_shown(cvsdk_emulator, api):
    trainer = cvsdk_emulator.azure_trainer()
    project = trainer.create_project("fruit")
    tags = [trainer.create_tag(project.id, "apple"), trainer.create_tag(project.id, "Negative", type="Negative"), None]
    for sample, tag in zip(scenes.dataset("classification", 3), tags, strict=True):
        trainer.create_images_from_data(project.id, sample.image.bytes, tag_ids=tag and [tag.id])

    images = api.get(f"projects/{api.get('projects').json()[0]['id']}/images").json()

    assert [image["annotations"] for image in images] == [[{"label": "apple", "score": None, "box": None}], [], None]


def test_the_check_finds_an_image_that_has_gone_from_its_bucket(cvsdk_emulator, api):
    Project.create("fruit", task="detection", profile="aws").upload(scenes.dataset("detection", 3))
    s3 = cvsdk_emulator.s3()
    bucket = s3.list_buckets()["Buckets"][0]["Name"]
    key = next(one["Key"] for one in s3.list_objects_v2(Bucket=bucket)["Contents"] if one["Key"].endswith(".jpg"))
    s3.delete_object(Bucket=bucket, Key=key)

    found = api.get(f"projects/{api.get('projects').json()[0]['id']}/check").json()["findings"][0]

    assert (found["code"], key in found["cases"][0]) == ("unreadable", True)


def test_a_mounted_model_and_a_refused_training_are_shown(cvsdk_emulator, api):
    local = Project.create("fruit", task="classification", profile="local")
    local.upload(scenes.dataset("classification", 6))
    cvsdk_emulator.mount("mounted", local.train("tiny").export("model"))
    s3, rekognition = cvsdk_emulator.s3(), cvsdk_emulator.rekognition()
    s3.create_bucket(Bucket="results")
    nowhere = {"Assets": [{"GroundTruthManifest": {"S3Object": {"Bucket": "results", "Name": "no.manifest"}}}]}
    rekognition.create_project_version(
        ProjectArn=rekognition.create_project(ProjectName="refused")["ProjectArn"],
        VersionName="first",
        OutputConfig={"S3Bucket": "results"},
        TrainingData=nowhere,
        TestingData=nowhere,
    )

    *mounted, refused = (f"projects/{project['id']}/versions" for project in api.get("projects").json())

    assert "MANIFEST_INACCESSIBLE" in api.get(refused).json()[0]["message"]
    assert len(mounted) == 2
    for path in mounted:
        (version,) = api.get(path).json()
        assert api.get(f"{path}/{version['id']}/figures").json()["images"] == 0
        found = api.post(f"{path}/{version['id']}/predictions", content=local.dataset()[0].image.bytes).json()
        assert found["annotations"][0]["label"] == "apple"


def test_the_page_shows_requests_faults_and_what_a_deployment_costs(cvsdk_emulator, page):
    page.goto(f"{cvsdk_emulator.url}/_cvsdk/#/emulator")
    expect(page.get_by_label("Running deployments")).to_contain_text("Nothing is deployed")

    cvsdk_emulator.inject("throttle", "CreateProject", count=1)
    project = Project.create("fruit", task="classification", profile="aws")
    expect(page.get_by_label("Faults")).to_contain_text("1 of 1")
    page.get_by_label("Filter the requests").fill("createproject")
    expect(page.get_by_role("region", name="Requests").locator("td:nth-child(5)")).to_have_text(["200", "400throttle"])

    project.upload(scenes.dataset("classification"))
    with project.train().deploy():
        expect(page.get_by_label("Running deployments")).to_contain_text("$4.00")
        expect(page.locator(".stats")).to_contain_text(f"${cvsdk_emulator.cost().monthly:,.2f}")
    expect(page.get_by_label("Running deployments")).to_contain_text("Nothing is deployed")


def test_with_a_key_and_tls_a_browser_signs_in_once_and_its_own_project_outlives_a_reset(new_page):
    page = new_page(ignore_https_errors=True)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with Emulator(preset="tiny", key=KEY, tls=True) as emulator:
        user = User(page, f"{emulator.url}/_cvsdk/")
        page.goto(user.url)
        for key, answer in ("wrong-key", "not this console's key"), (KEY, "From photos to a model"):
            page.get_by_role("textbox", name="Key").fill(key)
            user.click("Unlock")
            user.sees(answer)

        user.create("fruit", "Classification")
        user.choose("Add images", scenes.dataset("classification", 6).save("photos.zip", format="csv"))
        user.confirm("Add to project")
        expect(user.tiles.first.locator("img")).to_have_js_property("naturalWidth", 320)
        user.go("Train")
        expect(page.get_by_role("radio", name="Start here")).to_be_checked()
        expect(page.get_by_role("radio", checked=True)).to_have_attribute("value", "edge")
        user.train("v1")
        user.sees("This is a trial version")
        emulator.reset()
        user.go("Export")
        assert Model.load(user.download("Download fruit-v1.onnx")).labels == scenes.LABELS

        (cookie,) = page.context.cookies()
        assert (cookie["httpOnly"], cookie["secure"], cookie["sameSite"]) == (True, True, "Strict")
        assert KEY not in " ".join([*asked, cookie["value"]])
        assert emulator.requests() == []
    assert Project.list() == []


def test_the_emulator_loads_the_console_only_when_it_is_asked_for():
    script = """if True:
        import sys, cvsdk_emulator
        with cvsdk_emulator.Emulator() as emulator:
            emulator.faults()
        print([name for name in sys.modules if "console" in name.split(".") and name.startswith("cvsdk")])"""

    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
