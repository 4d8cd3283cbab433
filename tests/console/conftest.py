import httpx
import pytest

from cvsdk.console.serving import serving
from cvsdk.web.access import Access
from tests.console.user import User


@pytest.fixture
def url():
    """A console on this test's own workspace."""
    with serving(None, 0, Access()) as address:
        yield f"{address}/"


@pytest.fixture
def api(url):
    with httpx.Client(base_url=f"{url}api/", timeout=120) as client:
        yield client


@pytest.fixture
def user(url, new_page):
    return User(new_page(permissions=["clipboard-read", "clipboard-write"]), url)
