"""Rekognition's projects in every region, as the console shows them."""

from functools import partial

from cvsdk.console.views import ProjectView, Refused, VersionView, missing_image
from cvsdk.core.terms import TASKS, Split, Task
from cvsdk.datasets.sample import Sample
from cvsdk_emulator.aws import manifests
from cvsdk_emulator.aws.account import CLOUD
from cvsdk_emulator.aws.datasets import entries_of
from cvsdk_emulator.aws.errors import AwsError
from cvsdk_emulator.aws.state import Entry, Project, Region
from cvsdk_emulator.backend import Backend

NO_EXPORT = (
    "Rekognition Custom Labels exports no model. Download the dataset, and train on it in a project of your own."
)


def projects(backend: Backend) -> list[ProjectView]:
    names = {project.arn.split(":")[3] for project in backend.workspace.records(f"{CLOUD}.project", Project).all()}
    return [
        ProjectView(
            CLOUD,
            one.arn,
            one.name,
            _task(region, one),
            partial(_samples, region, one),
            partial(_versions, region, one),
        )
        for region in (Region(backend, name) for name in sorted(names))
        for one in region.projects.all()
        if one.status != "DELETING"
    ]


def _task(region: Region, project: Project) -> Task:
    """AWS tells it by the datasets. Until those have labels, only a tag of cvsdk's can."""
    datasets = region.datasets.all(project)
    if any(dataset.boxes_per_label.total() for dataset in datasets):
        return "detection"
    if any(dataset.images_per_label.total() > dataset.totals["LabeledEntries"] for dataset in datasets):
        return "multilabel"
    return next((task for task in TASKS if task == project.tags.get("cvsdk:task")), "classification")


def _samples(region: Region, project: Project) -> list[Sample]:
    samples = [
        _sample(region, entry, "test" if dataset.type == "TEST" else "train")
        for dataset in region.datasets.all(project)
        for entry in entries_of(region, dataset)
    ]
    return sorted(samples, key=lambda sample: sample.name or "")


def _sample(region: Region, entry: Entry, split: Split) -> Sample:
    try:
        image = region.image(*entry.uri.split("/", 3)[2:])
    except AwsError:
        image = missing_image(entry.uri)
    labelled = entry.labels or (entry.boxes and not entry.errors)
    return Sample(image, manifests.annotations(entry) if labelled else None, entry.uri.rpartition("/")[2], split)


def _versions(region: Region, project: Project) -> list[VersionView | Refused]:
    return [
        VersionView(one.name, region.backend.workspace.version(one.model), NO_EXPORT)
        if one.model
        else Refused(one.name, one.created, (one.job or one).message)
        for one in region.versions.all(project)
        if one.status != "DELETING"
    ]
