"""The console on a port of its own."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from cvsdk.config import Profile, load_profile, workspace_folder
from cvsdk.console.app import create_app
from cvsdk.console.console import Console
from cvsdk.core.errors import ConfigError
from cvsdk.web.access import Access
from cvsdk.web.server import Server
from cvsdk.workspace.workspace import LOCAL, Workspace


@contextmanager
def serving(profile: str | None, port: int, access: Access) -> Iterator[str]:
    """Serve a local profile's workspace for the length of the block, and give its URL."""
    local = _local_profile(profile)
    with closing(Workspace(workspace_folder(local))) as workspace, closing(Console(local, workspace)) as console:
        console.projects()  # A workspace that cannot be used should fail now, not on the first page.
        server = Server(create_app(console, access), port, access)
        try:
            yield server.url
        finally:
            server.stop()


def _local_profile(name: str | None) -> Profile:
    profile = load_profile(name)
    if profile.provider != LOCAL and name is None:
        profile = load_profile(LOCAL)
    if profile.provider != LOCAL:
        raise ConfigError(
            f"The console shows projects on this machine, and the profile {profile.name!r} is not local. "
            f"To copy a project here: cvsdk migrate PROJECT --from {profile.name} --to local"
        )
    return profile
