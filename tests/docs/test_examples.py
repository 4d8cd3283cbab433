"""The examples need a broker, a cluster or a fresh install, so each is run beside the tests that have one."""

import shlex

import yaml

from tests.conftest import ROOT
from tests.docs.reader import parsed

RUN_BY = {
    "ci/github-actions.yml": "tests/docs/test_examples.py",
    "ci/test_inspection.py": "tests/emulator/test_plugin.py",
    "drawn_fruit.py": "tests/test_install.py",
    "fruit_scanner/edge.toml": "tests/edge/test_fruit_scanner.py",
    "fruit_scanner/rehearse.py": "tests/edge/test_fruit_scanner.py",
    "quickstart.py": "tests/test_install.py",
    "score_on_dask.py": "tests/project/test_dask_example.py",
}


def test_every_example_has_a_test():
    folder = ROOT / "examples"
    examples = [path for path in folder.rglob("*.*") if path.suffix not in (".md", ".pyc")]

    assert {path.relative_to(folder).as_posix() for path in examples} == RUN_BY.keys()
    for path in examples:
        assert path.name in (ROOT / RUN_BY[path.relative_to(folder).as_posix()]).read_text()


def test_the_workflow_starts_the_emulator_where_it_then_looks_for_it():
    """Running it needs GitHub and Docker."""
    job = yaml.safe_load((ROOT / "examples/ci/github-actions.yml").read_text())["jobs"]["any-language"]
    (start,) = [step["run"] for step in job["steps"] if step.get("run", "").startswith("docker run")]

    port = parsed(["emulator", *shlex.split(start.partition(" cvsdk-emulator ")[2])]).params["port"]

    assert f"--publish {job['env']['AWS_ENDPOINT_URL'].removeprefix('http://')}:{port} " in start
