"""Small projects with one of everything, made by cvsdk or by a vendor's SDK alone."""

import json
from dataclasses import replace

from cvsdk import Project, Sample
from tests.support import scenes
from tests.support.cli import cvsdk

CLOUDS = ("azure", "aws", "google")
STEPS = 3840
"""A multiple of each side of the scenes, so that no edge of a box is a tie to round."""


def small(task, count, seed=0):
    return [scenes.sample(task, index, seed, size=(96, 80)) for index in range(count)]


def varied(task):
    """Splits, a negative, an unlabelled image, a non-ASCII label, equal names and no names."""
    train, val, test, negative, unlabelled, *twins, one, other = small(task, 9)
    accented = [replace(found, label="pêche") for found in train.annotations[:1]]
    return [
        replace(train, annotations=accented, split="train"),
        replace(val, split="val"),
        replace(test, split="test"),
        replace(negative, annotations=()),
        replace(unlabelled, annotations=None),
        *(replace(twin, name="photo.jpg") for twin in twins),
        *(Sample(unnamed.image, unnamed.annotations) for unnamed in (one, other)),
    ]


def filled(profile, task, samples, name="fruit"):
    project = Project.create(name, task, profile=profile)
    project.upload(samples)
    return project


def contents(samples, *, splits=True):
    """Sorted, so that a doubled image shows."""

    def labels(sample):
        found = sample.annotations
        return found and sorted((one.label, *(round(edge * STEPS) for edge in one.box or ())) for one in found)

    return sorted(((s.image.digest, labels(s), splits and s.split) for s in samples), key=repr)


def held(profile, name="fruit", *, splits=True):
    return contents(Project.open(name, profile=profile).dataset(), splits=splits)


def details(report, kind):
    return {found.name: found.detail for found in report.differences if found.kind == kind}


def made_by_vendor(emulator, cloud, task, count=6, name="fruit"):
    """Returns the samples that it holds."""
    data = scenes.dataset(task, count)
    if cloud == "azure":
        from tests.azure.support import build

        build(emulator.azure_trainer(), name, task, count=count)
    elif cloud == "aws":
        from tests.aws.support import Vendor

        vendor = Vendor(emulator.url)
        project = vendor.rekognition.create_project(ProjectName=name)["ProjectArn"]
        lines = vendor.upload(data)
        vendor.dataset(project, "TRAIN", lines[3:])
        vendor.dataset(project, "TEST", lines[:3])
        return [replace(sample, split="val" if index < 3 else "train") for index, sample in enumerate(data)]
    else:
        from tests.google.vendor import Vendor

        Vendor(emulator.url, emulator.google_project).dataset(name, data)
    return list(data)


def downloads(requests):
    """The paths of the images that were fetched."""
    images = (request for request in requests if request.method == "GET" and request.status == 200)
    return [r.path for r in images if r.path.endswith((".jpg", ".jpeg")) or "blob" in (r.operation or "").lower()]


def changes(requests):
    """The requests that could have changed anything. Google can list labels only by exporting them to a file."""

    def reads(request):
        return request.method in ("GET", "HEAD") or request.operation.startswith(("List", "Describe"))

    return [request for request in requests if not reads(request)]


def as_json(line, status=0):
    return json.loads(cvsdk(f"{line} --json", status).stdout)
