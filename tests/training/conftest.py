import pytest

from cvsdk.core.terms import TASKS
from cvsdk.training.presets import fetch_weights
from tests.support.network import backbone_download


@pytest.fixture(scope="session")
def backbones():
    """Makes sure that the weights of every preset are cached."""
    with backbone_download():
        for task in TASKS:
            fetch_weights("accurate", task)
