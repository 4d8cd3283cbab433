import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from cvsdk import Image, Project, Version
from cvsdk.cli.main import main
from tests.support import scenes
from tests.support.cli import cvsdk


def save(data, folder):
    for sample in data:
        path = Path(folder, sample.name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(sample.image.bytes)


@pytest.fixture(autouse=True)
def photos():
    save(scenes.dataset("classification", 60), "photos")


@pytest.fixture
def trained():
    return json.loads(cvsdk("train photos --preset tiny --json").stdout)


@pytest.mark.parametrize(
    "options",
    ["--preset tiny --project 'my $fruit'", *(f"--profile {p} --project cli" for p in ("azure", "aws", "google"))],
)
def test_train_prints_a_table_and_commands_that_work(options, emulator, monkeypatch):
    monkeypatch.setenv("CVSDK_EMULATOR", emulator)

    printed = cvsdk(f"train photos {options}").stdout

    rows = [line.split() for line in printed.splitlines()]
    assert [row[:2] for row in rows if row and row[0] in scenes.LABELS] == [[label, "4"] for label in scenes.LABELS]
    commands = [line.removeprefix("  cvsdk ") for line in printed.splitlines() if line.startswith("  cvsdk ")]
    results = [cvsdk(command).stdout for command in commands]
    assert results[0].splitlines()[1].split()[1] == "apple"
    assert len(list(Path("drawn").iterdir())) == 1
    if "--profile" in options:
        profile = options.removesuffix("--project cli")
        assert "--deploy" in cvsdk(f"predict photos/lime {options}", status=1).stderr
        assert "deployed" not in next(
            line for line in cvsdk(f"projects {profile}").stdout.splitlines() if "cli " in line
        )
        cvsdk(f"projects {profile} delete cli --yes")


def test_evaluate_repeats_the_test_for_the_project_and_its_export(trained):
    path = cvsdk("export").stdout.strip()

    assert path == "photos-v1.onnx"
    for model in ("", "--project photos --version v1", f"--model {path}"):
        assert json.loads(cvsdk(f"evaluate photos --json {model}").stdout) == trained["evaluation"] | {"excluded": 48}


def test_predict_goes_on_past_a_bad_image(trained):
    Path("bad.jpg").write_text("not an image")

    result = cvsdk("predict bad.jpg photos/plum --json --threshold 0.5", status=1)

    bad, *good = map(json.loads, result.stdout.splitlines())
    assert "not a JPEG" in bad["error"]
    assert [[found["label"] for found in line["annotations"]] for line in good] == [["plum"]] * 20


def test_drawings_replace_neither_originals_nor_each_other(trained):
    apple, lime = scenes.dataset("classification", 2)
    for name, sample in (("a/x.jpg", apple), ("a/b/x.jpg", lime)):
        Path(name).parent.mkdir()
        Path(name).write_bytes(sample.image.bytes)

    for _ in range(2):
        cvsdk("predict a --draw a")

    assert Image.of("a/x.jpg") == apple.image
    assert [Image.of(path).size for path in Path("a").glob("*.drawn.jpg")] == [apple.image.size] * 2


def test_training_again_never_tests_on_what_it_learned(trained):
    again = json.loads(cvsdk("train photos --preset tiny --seed 1 --json").stdout)

    assert (again["version"], again["evaluation"]["images"], again["evaluation"]["excluded"]) == ("v2", 12, 0)


def test_images_that_left_the_folder_need_a_decision(trained):
    Path("photos", Project.open("photos").dataset()[0].name).unlink()

    assert "--others remove" in cvsdk("train photos --preset tiny", status=1).stderr
    cvsdk("train photos --preset tiny --others remove --test 0")

    assert len(Project.open("photos").dataset()) == 59


def test_a_validation_folder_serves_as_the_test():
    save(scenes.dataset("classification", 15), "split/train")
    save(scenes.dataset("classification", 6, seed=1), "split/valid")

    assert json.loads(cvsdk("train split --preset tiny --json").stdout)["evaluation"]["images"] == 6


def test_projects_lists_and_deletes_after_asking(trained):
    versions = [{"name": "v1", "status": "ready", "deployed": False}]
    assert json.loads(cvsdk("projects --json").stdout) == [
        {"name": "photos", "task": "classification", "versions": versions}
    ]

    cvsdk("projects delete photos", status=1, input="n\n")
    assert cvsdk("projects").stdout.splitlines()[1].split() == ["photos", "classification", "v1", "(ready)"]
    cvsdk("projects delete photos", input="y\n")
    assert cvsdk("projects --json").stdout == "[]\n"


def test_a_label_cannot_steer_the_terminal():
    Path("photos/apple").rename("photos/\x1b]0;apple\x07")

    assert "\x1b" not in cvsdk("train photos --preset tiny", color=True).output


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("predict photos", 2, "cvsdk train"),
        ("predict photos --project nothing", 1, "no project 'nothing'"),
        ("predict photos --model nothing.onnx", 1, "nothing.onnx"),
        ("predict photos --model m.onnx --profile aws", 2, "takes no"),
        ("evaluate photos --split test", 2, "Leave --split out"),
        ("train photos --budget-hours 2", 1, "--budget-hours"),
        ("train photos --profile azure", 1, "CVSDK_EMULATOR"),
    ],
)
def test_mistakes_name_the_fix(line, status, cause):
    assert cause in cvsdk(line, status).stderr


def test_train_refuses_an_option_before_it_makes_a_project():
    cvsdk("train photos --budget-hours 1", status=1)

    assert Project.list() == []


def test_train_finds_a_damaged_test_image_before_it_trains():
    save(scenes.dataset("classification", 9), "split/train")
    save(scenes.dataset("classification", 3, seed=1), "split/test")
    Path("split/test/apple/bad.jpg").write_text("not an image")

    assert "bad.jpg" in cvsdk("train split --preset tiny", status=1).stderr
    assert Project.list() == []


def test_a_photo_on_both_sides_of_a_split_is_not_trained_on():
    save(scenes.dataset("classification", 12), "split/train")
    save(scenes.dataset("classification", 3), "split/test")

    first, second = (json.loads(cvsdk("train split --preset tiny --json").stdout)["evaluation"] for _ in range(2))

    assert first == second
    assert (first["images"], first["excluded"]) == (3, 0)


def test_a_folder_name_that_cannot_name_a_project_points_to_the_option():
    Path("photos").rename("photos ")

    assert "--project NAME" in cvsdk("train 'photos ' --preset tiny", status=1).stderr


def test_evaluate_deploys_nothing_for_images_that_cannot_be_scored(trained, monkeypatch):
    monkeypatch.setattr(Version, "deploy", lambda *_args, **_options: pytest.fail("It deployed."))
    Path("photos/apple/bad.jpg").write_text("not an image")

    assert "bad.jpg" in cvsdk("evaluate photos --deploy", status=1).stderr


def test_predict_skips_hidden_folders_and_reports_photos_that_it_cannot_read(trained):
    for folder in ("new", "new/.thumbnails", "new/@eaDir"):
        save(scenes.dataset("classification", 1), folder)
    Path("new/IMG_1.HEIC").write_text("a format that cvsdk does not read")

    lines = map(json.loads, cvsdk("predict new --json", status=1).stdout.splitlines())

    assert {Path(line["image"]).name: "error" in line for line in lines} == {"IMG_1.HEIC": True, "0-0.jpg": False}


@pytest.mark.parametrize("group", [[], ["dataset"], ["edge"], ["projects"]])
def test_each_summary_in_the_help_fits_its_line(group):
    listed = CliRunner().invoke(main, [*group, "--help"], terminal_width=78).stdout.partition("Commands:\n")[2]
    assert listed
    assert [line for line in listed.splitlines() if line.endswith("...") or not line.endswith(".")] == []


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("train photos/apple", "folder named after its label"),
        ("predict --draw photos/apple/0-0.jpg", "after the images"),
        ("predict --draw photos/apple photos/lime", "after the images"),
        ("predict --draw", "Name the images"),
        ("predict fruit.onnx photos", "with --model"),
        ("evaluate fruit.onnx", "with --format"),
        ("projects delete fotos", "cvsdk projects"),
        ("edge run fruit.onnx --source 0 --size big", "such as 1280x720"),
    ],
)
def test_an_obvious_mistake_is_answered_with_the_fix(line, advice):
    Path("fruit.onnx").touch()

    refused = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)

    assert refused.exit_code
    assert advice in refused.stderr
