import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cvsdk import Annotation, Box, DatasetError
from cvsdk.core.image import Image
from cvsdk.datasets.formats.groundtruth import LABELS, Entry, parse, read_line, write_line

URI = "s3://photos/fruit/1.jpg"
APPLE = Annotation("apple", Box(0.1, 0.2, 0.5, 1))
BOXED = write_line(Entry(URI, (APPLE,), (200, 100)))


def load(text):
    return parse(text, lambda uri: Image(lambda: pytest.fail("an image was opened"), origin=uri), "a.manifest")


def test_a_file_as_windows_saves_it():
    text = "\ufeff" + "\r\n".join([BOXED, "", '{"source-ref": "s3://photos/a\u2028b.jpg"}', "  ", ""])

    boxed, bare = load(text)

    assert (boxed.name, boxed.image.origin, boxed.annotations) == ("fruit/1.jpg", URI, (APPLE,))
    assert (bare.name, bare.annotations) == ("a\u2028b.jpg", None)


def test_no_boxes_is_a_negative_and_a_failed_job_is_unlabelled():
    failed = {"source-ref": URI, "job-metadata": {"failure-reason": "expired"}, "cl-metadata": {"is_labeled": False}}

    assert read_line(write_line(Entry(URI, (), (200, 100)))).annotations == ()
    assert read_line(json.dumps(failed)).annotations is None


def test_ground_truths_own_multilabel_form():
    line = {"source-ref": URI, "job": [7, 0], "job-metadata": {"type": LABELS, "class-map": {"0": "a", "7": "b"}}}

    assert read_line(json.dumps(line)).annotations == (Annotation("b"), Annotation("a"))


def test_an_adjustment_replaces_the_boxes_before_it():
    pear = Annotation("pear", Box(0, 0, 0.5, 0.5))
    second = json.loads(write_line(Entry(URI, (pear,), (200, 100))).replace("bounding-box", "second"))

    assert read_line(json.dumps(json.loads(BOXED) | second)).annotations == (APPLE, pear)
    second["second-metadata"]["adjustment-status"] = "adjusted"
    assert read_line(json.dumps(json.loads(BOXED) | second)).annotations == (pear,)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "not JSON"),
        ("[" * 100_000, "not JSON|source-ref"),
        ('{"source": "text"}', "source-ref"),
        (BOXED.replace('"0":', '"1":'), "class id 0"),
        (BOXED.replace("image_size", "size"), "image_size"),
        (BOXED.replace('"width":80', '"width":-80'), "negative"),
        (BOXED.replace('"width":200', '"width":0'), "0 x 100"),
        (BOXED.replace('"left":20', '"left":"20"'), "without quotes"),
        (BOXED.replace('"width":200', '"width":Infinity'), "not inf"),
        (BOXED.replace("object-detection", "semantic-segmentation"), "semantic-segmentation"),
    ],
    ids=range(10),
)
def test_errors_give_the_line_and_the_cause(line, cause):
    with pytest.raises(DatasetError, match=rf"a\.manifest, line 3: .*({cause})"):
        load(f"{BOXED}\n\n{line}")


names = st.text(min_size=1).filter(str.strip)
spans = st.tuples(st.floats(0, 1), st.floats(0, 1)).map(sorted)
boxes = st.builds(lambda x, y: Box(x[0], y[0], x[1], y[1]), spans, spans)


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.builds(Annotation, names, boxes), max_size=4), st.tuples(*[st.integers(1, 4096)] * 2))
def test_boxes_come_back_to_half_a_pixel(annotations, size):
    (sample,) = load(write_line(Entry(URI, tuple(annotations), size)))

    for found, truth in zip(sample.annotations, annotations, strict=True):
        assert found.label == truth.label
        assert found.box.to_pixels(size) == pytest.approx(truth.box.to_pixels(size), abs=0.5001)


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.builds(Annotation, names), min_size=1, max_size=4, unique=True))
def test_labels_come_back(annotations):
    entry = Entry(URI, tuple(annotations))

    assert read_line(write_line(entry)) == entry


@pytest.mark.parametrize(
    ("file", "counts", "first"),
    [
        ("licensed/guide-lines.manifest", (3, 5), {"Echo Dot"}),
        ("unlicensed/console-detection-animals.manifest", (10, 42), {"animal", "cat", "dog"}),
        ("unlicensed/groundtruth-detection-cats.manifest", (4, 4), set()),
    ],
)
def test_real_manifests(real_data, file, counts, first):
    samples = load((real_data / "wire/aws" / file).read_text())

    assert (len(samples), sum(len(sample.annotations) for sample in samples)) == counts
    assert samples[0].labels == first


def test_a_real_segmentation_manifest_is_refused(real_data):
    with pytest.raises(DatasetError, match=r"line 1: .*semantic-segmentation"):
        load((real_data / "wire/aws/licensed/groundtruth-segmentation-unsupported.manifest").read_text())
