"""Near copies are found, distinct pictures stay apart, and no scored task holds a picture twice."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from benchmarks.accuracy.near_copies import augmented, brighter, cropped, texture
from learners import InputError
from learners._config.settings import parse
from learners._data import cache, copies
from learners._data.catalogue import Catalogue
from learners._data.copies import find_copies, thumbnail
from learners._data.finding import find
from learners._evaluation.draws import draw_tasks
from learners.objective import few_shot
from tests.learners.data.test_data import load


def found(images, labels, vectors=None):
    return find_copies(np.stack([thumbnail(image) for image in images]), np.array(labels), vectors)


def compressed(image, _):
    image.resize((40, 40)).save(file := io.BytesIO(), "jpeg", quality=70)
    return Image.open(file)


def next_frame(image, rng):
    """The camera shakes, and something moves."""
    frame = image.rotate(2, Image.Resampling.BILINEAR, translate=(3, -2))
    frame.paste(texture(rng).crop((0, 0, 16, 16)), (40, 36))
    return frame


CHANGES = [
    cropped,
    brighter,
    augmented,
    compressed,
    next_frame,
    lambda image, _: ImageOps.mirror(image),
    lambda image, _: image.rotate(90),
    lambda image, _: image.rotate(-25, Image.Resampling.BILINEAR),
    lambda image, _: image.filter(ImageFilter.GaussianBlur(1.5)),
    lambda image, _: image.convert("L").convert("RGB"),
]


def test_each_kind_of_copy_is_found_and_one_in_another_class_is_named():
    rng, count = np.random.default_rng(0), len(CHANGES)
    pictures = [texture(rng) for _ in range(count + 6)]
    changed = [change(picture, rng) for change, picture in zip(CHANGES, pictures, strict=False)]
    labels = [0] * count + [1] * 6 + [0] * count + [1]
    originals, across = found([*pictures, *changed, brighter(pictures[3], rng)], labels)
    assert originals.tolist() == [*range(count + 6), *range(count), len(labels) - 1]
    assert across == [[3, len(labels) - 1]]


def test_a_class_that_is_one_picture_in_many_copies_is_one_group():
    rng = np.random.default_rng(0)
    images = [augmented(picture, rng) for picture in (texture(rng), texture(rng)) for _ in range(12)]
    assert found(images, [0] * 12 + [1] * 12).originals.tolist() == [0] * 12 + [12] * 12


def test_an_encoders_vectors_lead_to_a_copy_in_a_large_class_but_prove_none(monkeypatch):
    monkeypatch.setattr(copies, "_NEIGHBOURS", 1)
    monkeypatch.setattr(copies, "_REACH", 32)
    monkeypatch.setattr(copies, "_BATCH", 8)
    rng = np.random.default_rng(0)
    images, vectors = [texture(rng) for _ in range(40)], rng.normal(size=(40, 8))
    images += [image.convert("L").convert("RGB").rotate(90) for image in images[:6]]  # of other colours and layout
    vectors[11] = vectors[10]
    labels, right = [0] * 30 + [1] * 10 + [0] * 6, [*range(40), *range(6)]
    assert found(images, labels).originals.tolist() != right
    assert found(images, labels, np.concatenate([vectors, vectors[:6]])).originals.tolist() == right


def test_a_fixed_camera_strokes_and_blank_images_make_no_copies():
    rng = np.random.default_rng(0)
    scene = np.asarray(texture(rng))
    frames = [Image.fromarray((scene + rng.normal(0, 2, scene.shape)).clip(0, 255).astype(np.uint8)) for _ in range(12)]
    blank, strokes = [Image.new("RGB", (64, 64), (20 * grey,) * 3) for grey in range(12)], []
    for _ in range(12):
        strokes.append(Image.new("RGB", (64, 64)))
        points = [(32 + rng.normal(0, 2), y) for y in (4, 22, 42, 60)]
        ImageDraw.Draw(strokes[-1]).line(points, "white", rng.integers(3, 8))
    for images in (frames, blank, strokes):
        originals, across = found(images, np.arange(12) % 2)
        assert originals.tolist() == list(range(12)) and not across
    assert found([*frames, ImageOps.mirror(frames[2])], [*np.arange(12) % 2, 0]).originals[-1] == 2


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Classes that do not differ. Each picture comes three times; class 0 has two pictures, and the others five."""
    root, rng = tmp_path_factory.mktemp("copies") / "photos", np.random.default_rng(0)
    for label in range(6):
        (root / str(label)).mkdir(parents=True)
        for number in range(5 if label else 2):
            picture = texture(rng)
            for name, image in {"a": picture, "b": brighter(picture, rng), "c": cropped(picture, rng)}.items():
                image.save(root / f"{label}/{number}{name}.png")
    return root


SCORING = {"steps": 0, "test_fraction": 1, "score_shots": 2, "image_size": 16}


@pytest.mark.parametrize("protocol", ["all_way", "long_tail", "episodic"])
def test_a_scored_task_holds_one_image_of_each_picture(photos, protocol):
    images = load(photos)
    s = parse(few_shot.resolve({**SCORING, "protocol": protocol}, images.catalogue))
    draws = draw_tasks(images, range(1, 6), s, 0)
    for draw in draws:
        assert sorted(np.concatenate([draw.references, draw.queries]) // 3) == list(range(2, 27))
        assert len(draw.references) == (5 if protocol == "long_tail" else 10)
    assert {image % 3 for draw in draws for image in draw.queries} == {0, 1, 2}
    (draw, *_) = draw_tasks(images, range(1, 6), s.model_copy(update={"group_copies": False}), 0)
    assert len(draw.references) + len(draw.queries) == 75


def test_a_sweep_is_told_of_the_copies_and_counts_a_class_by_its_pictures(photos):
    data = few_shot.prepare(str(photos), SCORING)
    notes = "\n".join(data["notes"])
    assert "one image of each picture (54): 0/0b.png = 0/0a.png" in notes and "too few images (1): 0 (2)" in notes
    with pytest.raises(InputError, match="54 images do not count, since they are near copies"):
        few_shot.resolve({**SCORING, "score_shots": 5}, data["facts"])


def test_only_new_runs_on_data_with_copies_get_another_id(photos):
    catalogue = few_shot.prepare(str(photos), SCORING)["facts"]
    resolved = few_shot.resolve(SCORING, catalogue)
    stored = few_shot.resolve(SCORING, replace(catalogue, repeats=()))
    assert resolved == {**stored, "group_copies": True} == few_shot.resolve(resolved, catalogue) != stored
    assert few_shot.resolve(stored, catalogue) == {**stored, "group_copies": few_shot.neutral["group_copies"]}


def test_a_published_benchmark_is_not_searched(photos):
    source = replace(find(str(photos)), name="published", may_hold_copies=False)
    catalogue = Catalogue.load(cache.decoded(source, 16))
    assert catalogue.pictures == catalogue.sizes and not catalogue.repeats
