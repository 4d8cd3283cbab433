"""Deploys through a real sshd on loopback, to a throw-away home, with a stand-in for systemd."""

import getpass
import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from cvsdk.cli.main import main
from cvsdk.edge.deploy import wheels
from cvsdk.edge.deploy.device import Device
from cvsdk.edge.deploy.release import _toml
from tests.edge.rigs import Camera, colour_model
from tests.support.waiting import free_port, until

SECRET = """a;b=c "d" 'e' $HOME `id` $(id) %h \\n #é\\"""
UNIT = ".config/systemd/user/cvsdk-edge.service"
ROOT = ".local/share/cvsdk/edge"
PI = Device(
    user="pi",
    system="Linux",
    machine="aarch64",
    bits=64,
    python="3.11.2",
    glibc="2.36",
    has_venv=True,
    memory_mb=906,
    free_mb=9000,
    writable=True,
    systemd_error=None,
    programs=["espeak-ng"],
    barred_groups=[],
    environments=[],
)


@pytest.fixture
def device(program, tmp_path):
    """An sshd with its own keys and configuration, whose sessions get a throw-away home."""
    home, programs = tmp_path / "the home", tmp_path / "bin"
    home.mkdir()
    programs.mkdir()
    (home / ".bashrc").write_text("printf 'A login script that talks'\n")
    (programs / "python3").symlink_to(sys._base_executable)
    (programs / "sync").symlink_to("/bin/true")  # The real one would flush this machine's whole disk.
    stand_in = Path(__file__).with_name("systemd_stand_in.py").read_text()
    for name in ("systemctl", "loginctl", "journalctl"):
        (programs / name).write_text(f"#!{programs}/python3 -IS\n{stand_in}")
        (programs / name).chmod(0o755)
    for name in ("host", "user"):
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
    port = free_port()
    variables = {"HOME": home, "PATH": f"{programs}:/usr/bin:/bin", "PYTHONPATH": os.environ["PYTHONPATH"]}
    variables |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": 1}
    (tmp_path / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        "PidFile none\nStrictModes no\nUsePAM no\nPermitUserRC no\nAuthenticationMethods publickey\n"
        f"SetEnv {' '.join(json.dumps(f'{name}={value}') for name, value in variables.items())}\n"
    )
    (tmp_path / "known_hosts").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "ssh_config").write_text(
        f"IdentityFile {tmp_path}/user\nIdentitiesOnly yes\nIdentityAgent none\nBatchMode yes\n"
        f"UserKnownHostsFile {tmp_path}/known_hosts\nGlobalKnownHostsFile none\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # The empty folder in which root's sshd confines itself.

    def deploy(model, *arguments):
        target = f"ssh://{getpass.getuser()}@127.0.0.1:{port}"
        words = ["edge", "deploy", model, target, "--ssh-config", tmp_path / "ssh_config", *arguments]
        return CliRunner().invoke(main, list(map(str, words)))

    log = tmp_path / "sshd.log"
    with subprocess.Popen([program("sshd"), "-D", "-f", tmp_path / "sshd_config", "-E", log]) as sshd:
        try:
            until(lambda: sshd.poll() or (log.exists() and "listening" in log.read_text()))
            assert sshd.poll() is None, log.read_text()
            yield SimpleNamespace(home=home, programs=programs, deploy=deploy)
        finally:
            sshd.terminate()
            subprocess.run([programs / "systemctl", "--user", "stop", "all"], env={"HOME": home}, check=True)
            shutil.rmtree(home)


@pytest.fixture
def index(tmp_path, monkeypatch):
    """All that pip can find: the libraries that are installed here, and a stranger's newer cvsdk."""
    folder = tmp_path / "index"
    folder.mkdir()
    waiting, packed = ["cvsdk"], set()
    while waiting:
        for needed in map(Requirement, metadata.requires(waiting.pop()) or ()):
            if needed.marker and not needed.marker.evaluate({"extra": "edge"}):
                continue
            if (installed := metadata.distribution(needed.name)).name not in packed:
                packed.add(installed.name)
                waiting.append(installed.name)
                own = (file for file in installed.files if file.suffix != ".pyc" and file.parts[0] != "..")
                files = {str(file): file.locate() for file in own if not file.parts[0].endswith(".dist-info")}
                wheels.pack(installed, files, folder)
    fake_wheel(folder, "cvsdk", version="99")
    use_only(folder, monkeypatch)
    yield folder
    shutil.rmtree(folder)


def use_only(folder, monkeypatch):
    settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


def fake_wheel(folder, name, *requires, version="1", tag="py3-none-any"):
    path = folder / f"{name}-{version}-{tag}.whl"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Provides-Extra: edge"]
    with zipfile.ZipFile(path, "w") as wheel:
        text = "\n".join([*lines, *(f"Requires-Dist: {needed}" for needed in requires)])
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", text)
        wheel.writestr(f"{name}-{version}.dist-info/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")
    return path


def status(device):
    file = device.home / ROOT / "state" / "status.json"
    return json.loads(file.read_text()) if file.exists() else {}


def test_install_update_and_roll_back(device, index, program, tmp_path, monkeypatch):
    model, unit, root = colour_model(tmp_path / "colours.onnx"), device.home / UNIT, device.home / ROOT
    monkeypatch.setenv("TOKEN", SECRET)
    results = """it's "$(touch x)" %h; é.jsonl"""

    with Camera() as camera:
        first = device.deploy(model, "--source", camera.url, "--sink", results, "--env", "TOKEN", "--offline", "--json")

        assert first.exit_code == 0, first.output
        pid = json.loads(first.stdout)["status"]["pid"]
        assert f"TOKEN={SECRET}".encode() in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
        assert json.loads((root / "state" / results).read_text().splitlines()[0])["annotations"][0]["label"] == "red"
        assert [file.stat().st_mode & 0o077 for file in root.glob("releases/*/*")] == [0, 0, 0]
        assert (device.home / "lingers").exists() or Path("/var/lib/systemd/linger", getpass.getuser()).exists()
        assert (unit.parent / "default.target.wants" / unit.name).exists()
        verify = [program("systemd-analyze"), "--user", "--man=no", "verify", unit]
        verified = subprocess.run(verify, env={"HOME": device.home, "XDG_RUNTIME_DIR": tmp_path}, capture_output=True)
        assert (verified.returncode, unit.name.encode() in verified.stderr) == (0, False), verified.stderr

        # What is installed there makes the same wheel as this checkout, and so is no stranger's.
        (python,) = root.glob("environments/*/bin/python")
        remake = "import pathlib; from cvsdk.edge.deploy import wheels; print(wheels.own_wheel(pathlib.Path.home()))"
        remade = subprocess.check_output([python, "-c", remake], env={"HOME": device.home}, text=True).strip()
        assert zipfile.ZipFile(remade).namelist() == zipfile.ZipFile(wheels.own_wheel(tmp_path)).namelist()

        working, digest = unit.read_text(), status(device)["model"]["digest"]
        other = colour_model(tmp_path / "other.onnx", ["ripe", "raw", "mouldy"])
        failed = device.deploy(other, "--source", camera.url, "--sink", "iothub")

        assert failed.exit_code == 1
        assert "IOTHUB_DEVICE_CONNECTION_STRING" in failed.output
        assert "Rolled back" in failed.output
        assert unit.read_text() == working
        until(lambda: status(device).get("last_result"))
        assert status(device)["model"]["digest"] == digest

        updated = device.deploy(other, "--source", camera.url)

        assert updated.exit_code == 0, updated.output
        assert "Installing" not in updated.output
        assert status(device)["model"]["digest"] != digest
        assert [len(list((root / kind).iterdir())) for kind in ("releases", "environments")] == [1, 1]

    unit.unlink()
    blind = device.deploy(other, "--source", camera.url, "--timeout", "1")

    assert (blind.exit_code, "no result within 1 s" in blind.output) == (1, True), blind.output
    assert not unit.exists()
    assert not (device.home / "service.pid").exists()


def test_a_device_that_is_not_ready_is_left_alone(device, tmp_path):
    (device.programs / "systemctl").rename(tmp_path / "systemctl")
    (device.programs / "systemctl").symlink_to("/bin/false")
    refused = device.deploy(colour_model(tmp_path / "colours.onnx"), "--source", "picamera")
    (tmp_path / "systemctl").replace(device.programs / "systemctl")

    assert refused.exit_code == 1
    assert "`systemctl --user` fails" in refused.output
    assert "apt install rpicam-apps" in refused.output
    assert [file.name for file in device.home.iterdir()] == [".bashrc"]


def test_a_unit_of_the_users_own_is_not_replaced(device, tmp_path):
    unit = device.home / UNIT
    unit.parent.mkdir(parents=True)
    unit.write_text("[Service]\n")

    refused = device.deploy(colour_model(tmp_path / "colours.onnx"), "--source", "/photos")

    assert (refused.exit_code, "--name" in refused.output, unit.read_text()) == (1, True, "[Service]\n")


@pytest.mark.parametrize(
    ("facts", "fix"),
    [
        ({"bits": 32}, "64-bit Raspberry Pi OS"),
        ({"machine": "armv7l", "bits": 32}, "64-bit Raspberry Pi OS"),
        ({"python": "3.9.2"}, "Bookworm"),
        ({"glibc": ""}, "glibc"),
        ({"has_venv": False}, "python3-venv"),
        ({"memory_mb": 180}, "memory"),
        ({"free_mb": 950}, "Make room for 1000 MB"),
        ({"writable": False}, "cannot write"),
        ({"programs": []}, "apt install espeak-ng"),
        ({"barred_groups": ["video"]}, "usermod -aG video pi"),
    ],
)
def test_each_shortcoming_is_named_with_its_fix(facts, fix):
    (problem,) = PI.model_copy(update=facts).problems(900, ["espeak-ng"], ["video"])

    assert fix in problem


def test_wheels_are_gathered_for_the_device_and_not_for_this_machine(tmp_path, monkeypatch):
    index, gathered = tmp_path / "index", tmp_path / "gathered"
    index.mkdir()
    gathered.mkdir()
    fake_wheel(index, "engine", tag="cp311-cp311-manylinux_2_28_x86_64")
    fake_wheel(index, "engine", version="2", tag="cp311-cp311-manylinux_2_39_aarch64")
    expected = [
        fake_wheel(index, "engine", "extra; python_full_version == '3.11.0'", tag="cp311-cp311-manylinux_2_28_aarch64"),
        fake_wheel(index, "extra"),
        fake_wheel(gathered, "cvsdk", "engine; extra == 'edge'", "absent; extra == 'aws'"),
    ]
    use_only(index, monkeypatch)

    wheels.gather(expected[-1], PI.model_copy(update={"python": "3.11.0"}))

    assert {file.name for file in gathered.iterdir()} == {file.name for file in expected}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("-- -oLogLevel=x", "USER@HOST"),
        ("'pi@127.0.0.1 x'", "USER@HOST"),
        ("127.0.0.1 --name ../x", "small letters"),
        ("127.0.0.1 --env TOKEN=hunter2", "only the name"),
        ("127.0.0.1 --source photos", "full path"),
    ],
)
def test_bad_arguments_are_refused_before_ssh_is_started(tmp_path, monkeypatch, arguments, cause):
    model = colour_model(tmp_path / "colours.onnx")
    monkeypatch.setenv("PATH", "")

    refused = CliRunner().invoke(main, ["edge", "deploy", str(model), *shlex.split(arguments)])

    assert (bool(refused.exit_code), cause in refused.output, "hunter2" in refused.output) == (True, True, False)


@settings(derandomize=True, database=None)
@given(
    st.recursive(
        st.text() | st.booleans() | st.integers(-9, 9999) | st.floats(0, 1),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
        max_leaves=6,
    )
)
def test_any_setting_reaches_the_device_unchanged(value):
    assert tomllib.loads(f"setting = {_toml(value)}") == {"setting": value}
