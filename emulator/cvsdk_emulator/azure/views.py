"""Custom Vision's projects, as the console shows them."""

import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from cvsdk.console.views import ModelFile, ProjectView, Refused, VersionView
from cvsdk.core.image import Image
from cvsdk.datasets.sample import Sample
from cvsdk_emulator.azure.records import Iteration, Project, StoredImage
from cvsdk_emulator.azure.state import CLOUD, WORKING_SET, Collection, Service
from cvsdk_emulator.azure.training import annotations_of
from cvsdk_emulator.backend import Backend

NOT_COMPACT = "Custom Vision exports only the iterations of a compact domain, which cvsdk calls the edge preset."


def projects(backend: Backend) -> list[ProjectView]:
    service = Service(backend)
    return [
        ProjectView(
            CLOUD, one.id, one.name, one.task, partial(_samples, service, one), partial(_versions, service, one)
        )
        for one in service.projects.all()
        if not service.is_importing(one)
    ]


def publications(backend: Backend) -> list[str]:
    """Each published iteration, as PROJECT/NAME."""
    service = Service(backend)
    return [
        f"{project.name}/{iteration.publish_name}"
        for project in service.projects.all()
        for iteration in service.iterations.all(f"{project.id}/")
        if iteration.publish_name
    ]


def _samples(service: Service, project: Project) -> list[Sample]:
    home = Collection(service, project.id, WORKING_SET)
    with service.transaction():
        names = {tag.id: tag.name for tag in home.tags() if tag.type != "Negative"}
        return [_sample(project, image, home.file(image), names) for image in home.images()]


def _sample(project: Project, image: StoredImage, file: Path, names: Mapping[str, str]) -> Sample:
    annotations, negative = annotations_of(project, image, names), image.tags.keys() - names.keys()
    return Sample(Image(file, digest=file.name), annotations if annotations or negative else None, _name(image))


def _name(image: StoredImage) -> str:
    """Azure keeps no file name, but cvsdk leaves one in the metadata."""
    parts = [part for key, part in sorted((image.metadata or {}).items()) if key.startswith("cvsdk_name")]
    return "".join(parts) or image.id


def _versions(service: Service, project: Project) -> list[VersionView | Refused]:
    return [
        VersionView(one.name.partition(" [cvsdk ")[0], service.version(one), _file(service, one))
        for one in service.iterations.all(f"{project.id}/")
    ]


def _file(service: Service, iteration: Iteration) -> ModelFile | str:
    def read() -> bytes:
        from cvsdk_emulator.azure.package import package_of  # Only an export pays for importing onnx.

        return package_of(iteration, service.version(iteration), time.time())

    return ModelFile(".zip", read) if iteration.domain.exportable else NOT_COMPACT
