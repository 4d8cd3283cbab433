"""The way into a workspace. It imports no numpy until a project is asked for, so that the emulator starts quickly."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from cvsdk.core.errors import AlreadyExistsError, NotFoundError
from cvsdk.core.terms import Task
from cvsdk.workspace.store import Store

if TYPE_CHECKING:
    from cvsdk.workspace.projects import StoredProject
    from cvsdk.workspace.records import Record, Records
    from cvsdk.workspace.versions import StoredVersion

LOCAL = "local"


class Workspace:
    """Everything under one folder. Any number of threads and processes may use it at once.

    Project names are unique within a namespace: `local`, or an emulated cloud's. With `durable=False`
    the data still survives a killed process, but not a power cut.
    """

    def __init__(self, root: Path, *, durable: bool = True) -> None:
        self.root = root
        self._store = Store(root, durable=durable)
        self.file = self._store.path
        self.transaction = self._store.transaction
        self.stage = self._store.stage
        self.without_waiting = self._store.without_waiting
        self.close = self._store.close

    def create_project(self, name: str, task: Task, namespace: str = LOCAL) -> "StoredProject":
        rows = self._store.query(
            "INSERT OR IGNORE INTO projects (namespace, name, task, created) VALUES (?, ?, ?, ?) RETURNING id",
            *(namespace, name, task, time.time()),
        )
        if not rows:
            raise AlreadyExistsError(f"The project {name!r} exists already.")
        return self._project(rows[0]["id"], name, task)

    def project(self, name: str, namespace: str = LOCAL) -> "StoredProject":
        rows = self._store.query(
            "SELECT id, name, task FROM projects WHERE namespace = ? AND name = ?", namespace, name
        )
        if not rows:
            raise NotFoundError(f"There is no project {name!r} in {self._store.root}.")
        return self._project(*rows[0])

    def projects(self, namespace: str = LOCAL) -> "list[StoredProject]":
        rows = self._store.query("SELECT id, name, task FROM projects WHERE namespace = ? ORDER BY name", namespace)
        return [self._project(*row) for row in rows]

    def version(self, id: int) -> "StoredVersion":
        from cvsdk.workspace.versions import StoredVersion

        return StoredVersion(self._store, id)

    def clear(self, namespaces: Collection[str]) -> None:
        """Delete the projects in `namespaces`, and every record."""
        with self.transaction():
            for namespace in namespaces:
                self._store.query("DELETE FROM projects WHERE namespace = ?", namespace)
            self._store.query("DELETE FROM records")

    def records(self, kind: str, shape: "type[Record]") -> "Records[Record]":
        """A collection of typed records, for state that is not a project, an image or a version."""
        from cvsdk.workspace.records import Records

        return Records(self._store, kind, shape)

    def _project(self, id: int, name: str, task: Task) -> "StoredProject":
        from cvsdk.workspace.projects import StoredProject

        return StoredProject(self._store, id, name, task)
