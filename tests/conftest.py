import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.network import backbone_download, enforce_loopback

ROOT = Path(__file__).parents[1]
REAL_DATA = Path(os.environ.get("CVSDK_TEST_DATA", ROOT.parent / "shared" / "data")).absolute()
VENDOR_PREFIXES = (
    "AWS_",
    "AZURE_",
    "VISION_",
    "CUSTOM_VISION_",
    "GOOGLE_",
    "GCLOUD_",
    "CLOUDSDK_",
    "STORAGE_",
)


def _isolate():
    """No test sees the developer's accounts, profiles or network."""
    for name in list(os.environ):
        if name.startswith((*VENDOR_PREFIXES, "CVSDK_")) and name not in ("CVSDK_TEST_DATA", "CVSDK_WEIGHTS"):
            del os.environ[name]
    os.environ.update(
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        CLOUDSDK_CONFIG=os.devnull,
        NO_GCE_CHECK="true",
        NO_PROXY="127.0.0.1,localhost",
        ORT_DISABLE_TELEMETRY="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        PYTHONPATH=str(ROOT / "tests" / "support" / "subprocess_site"),
    )
    enforce_loopback()
    # A shell's background job ignores Ctrl-C, which some tests send.
    signal.signal(signal.SIGINT, signal.default_int_handler)


# Not in a hook: pytest loads other conftest files before those, and google-auth reads NO_GCE_CHECK on import.
_isolate()


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("CVSDK_HOME", str(tmp_path / "cvsdk-home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets, exports and recordings, which is not part of the repository."""
    if not REAL_DATA.is_dir():
        pytest.skip(f"no real test data at {REAL_DATA}: set CVSDK_TEST_DATA")
    return REAL_DATA


@pytest.fixture(scope="session")
def program():
    """Finds a system program, such as mosquitto. Where it is missing the test skips, except in CI."""

    def find(name):
        if path := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"])):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed: see .ci/packages")

    return find


@pytest.fixture(scope="session")
def backbone():
    """Makes sure that the weights for the `edge` preset are cached."""
    from cvsdk.training.presets import fetch_weights

    with backbone_download():
        fetch_weights("edge", "classification")


@pytest.fixture(scope="session")
def imagenet():
    """The model behind the emulator's Cloud Vision labels, with its files cached."""
    from cvsdk.training.imagenet import ImageNetClassifier

    with backbone_download():
        return ImageNetClassifier()


@pytest.fixture(scope="session")
def emulator():
    """The URL of an emulator that trains with `tiny`. Tests share it, so each picks its own names."""
    from cvsdk_emulator import Emulator

    with Emulator(preset="tiny") as running:
        yield running.url
