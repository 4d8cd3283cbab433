"""The operation that starts an iteration."""

import hashlib
import re
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal
from uuid import UUID

from fastapi import APIRouter, Query
from starlette.responses import Response

from cvsdk.clouds import azure
from cvsdk.core.annotation import Annotation
from cvsdk.core.box import Box
from cvsdk.core.image import Image
from cvsdk.core.terms import Task
from cvsdk.datasets.sample import Sample
from cvsdk_emulator.azure import inputs, shapes
from cvsdk_emulator.azure.errors import ServiceError, unsupported
from cvsdk_emulator.azure.inputs import Azure, JsonBody
from cvsdk_emulator.azure.records import Iteration, Project, StoredImage, Tag
from cvsdk_emulator.azure.reply import Reply
from cvsdk_emulator.azure.state import CLOUD, Collection, Service

router = APIRouter(prefix="/training/projects/{project_id:uuid}")

# The input sizes of the S1 models, which an export has to have.
S1_SIDES: dict[Task, int] = {"classification": 300, "multilabel": 300, "detection": 320}

_LEAST_BILLED_HOURS = 1 / 60
_INVALID: dict[Task, str] = {
    "classification": "BadRequestMultiClassClassificationTrainingValidationFailed",
    "multilabel": "BadRequestMultiLabelClassificationTrainingValidationFailed",
    "detection": "BadRequestDetectionTrainingValidationFailed",
}


@router.post("/train")
def train_project(
    service: Azure,
    project_id: UUID,
    body: JsonBody,
    training_type: Annotated[Literal["Regular", "Advanced"], Query(alias="trainingType")] = "Regular",
    hours: Annotated[int, Query(alias="reservedBudgetInHours", ge=0, le=azure.MAX_BUDGET_HOURS)] = 0,
    force: Annotated[bool, Query(alias="forceTrain")] = False,
    email: Annotated[str, Query(alias="notificationEmailAddress")] = "",
) -> Response:
    parameters = inputs.TrainingParameters.model_validate_json(body or b"{}")
    if parameters.custom_base_model_info:
        raise unsupported("custom base models")
    if training_type == "Advanced" and not hours:
        message = "Advanced training needs a budget of an hour or more."
        raise ServiceError("BadRequestReservedBudgetInHoursNotEnoughForAdvancedTraining", message)

    if email and not re.fullmatch(r"[^@\s]+@[^@\s]+", email):
        raise ServiceError("BadRequestInvalidEmailAddress", "notificationEmailAddress is not an email address.")

    def charge() -> None:
        billed = hours if training_type == "Advanced" else _LEAST_BILLED_HOURS
        service.backend.meter.charge(CLOUD, "training hours", billed, azure.DOLLARS_PER_TRAINING_HOUR)

    id = str(uuid.uuid4())
    with service.starting_training:
        with service.transaction():
            project, home = service.project(project_id), service.collection(project_id)
            tags = [home.tag(id) for id in parameters.selected_tags] if parameters.selected_tags else home.tags()
            samples = _samples(project, home, tags)
            digest = _digest(project.domain_id, project.task, training_type, hours, samples)
            _check_room(service, project, None if force else digest)
            home.copy_to(Collection(service, project.id, id))
            name = project.next_iteration_name()
            service.projects.put(project.id, project)
        side = S1_SIDES[project.task] if project.domain.exportable else None
        version = service.backend.train(CLOUD, id, project.task, samples, charge=charge, input_size=side)
        iteration = Iteration(
            id=id,
            project_id=project.id,
            name=name,
            domain_id=project.domain_id,
            classification_type=project.classification_type,
            version_id=version.id,
            model_key=id,
            training_type=training_type,
            budget_hours=hours,
            inputs=digest,
        )
        service.put_iteration(iteration)
        return Reply(shapes.iteration(iteration, version.info()))


def _check_room(service: Service, project: Project, digest: str | None) -> None:
    earlier = service.iterations_of(project.id)
    if service.is_training(project.id):
        raise ServiceError("BadRequestTrainingAlreadyInProgress", "The project is being trained already.")
    if earlier and (earlier[-1].inputs, service.version(earlier[-1]).info().status) == (digest, "ready"):
        raise ServiceError("BadRequestTrainingNotNeeded", "Nothing changed since last training")
    if len(earlier) >= azure.MAX_ITERATIONS:
        message = f"A project holds {azure.MAX_ITERATIONS} iterations."
        raise ServiceError("BadRequestExceedIterationPerProjectLimit", message)


def _samples(project: Project, home: Collection, tags: Sequence[Tag]) -> list[Sample]:
    """What the trainer gets. The Negative tag is a class like any other, since predictions list it."""
    if project.domain.detects and any(tag.type == "Negative" for tag in tags):
        raise ServiceError("BadRequestDetectionTrainingNotAllowNegativeTag", "A detector takes no Negative tag.")
    names = {tag.id: tag.name for tag in tags if tag.image_count or tag.type != "Negative"}
    samples = [
        Sample(Image(path := home.file(image), digest=path.name, size=image.size), annotations)
        for image in home.images()
        if (annotations := annotations_of(project, image, names))
    ]
    limits, counts = azure.DATASET[project.task], Counter(label for sample in samples for label in sample.labels)
    if len(names) < limits.min_labels or any(counts[name] < limits.min_images_per_label for name in names.values()):
        raise ServiceError(_INVALID[project.task], "Not enough images for training")
    if any(sample.misfit(project.task) for sample in samples):
        raise ServiceError(_INVALID[project.task], "An image of a Multiclass project has several tags.")
    return samples


def annotations_of(project: Project, image: StoredImage, names: Mapping[str, str]) -> list[Annotation]:
    if not project.domain.detects:
        return [Annotation(names[id]) for id in image.tags if id in names]
    return [
        Annotation(names[region.tag_id], Box.clipped(left, top, left + width, top + height))
        for region in image.regions
        if region.tag_id in names
        for left, top, width, height in [region.box]
    ]


def _digest(domain_id: str, task: Task, training_type: str, hours: int, samples: Sequence[Sample]) -> str:
    contents = [(sample.image.digest, sample.annotations) for sample in samples]
    return hashlib.sha256(repr((domain_id, task, training_type, hours, contents)).encode()).hexdigest()
