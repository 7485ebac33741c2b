"""CIFAR-FS, Vinyals's split, Lake's runs, and splits that are given as lists of class names."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import search_spaces
from learners import InputError
from learners._config.settings import Settings
from learners._data.catalogue import Catalogue
from learners._data.datasets import cifar_fs, omniglot
from learners._data.finding import find
from learners._data.split import split_classes
from learners._evaluation.tasks import Tasks
from learners._running.experiment import Experiment
from learners._running.run import PrintedRun
from learners.objective import few_shot
from tests.learners.data.test_data import everything, load
from tests.learners.data.test_datasets import FORMATS, parts, save
from tests.orchestrator.planning.test_planner import few_shot_plan

LISTS = {"train": ["fox", "wolf"], "val": ["red kite", "wren"], "test": ["cod", "eel"]}
GROUPS = {"train": "mammals", "val": "birds", "test": "fish"}
EXPECTED = [{f"{GROUPS[part]}/{name}" for name in names} for part, names in LISTS.items()]


@pytest.fixture
def animals(tmp_path):
    for shade, name in enumerate(sorted({"insects/bee"}.union(*EXPECTED))):
        for number in range(6):
            save(tmp_path / "animals" / name / f"{number}.png", 30 + 10 * shade + number)
    return tmp_path / "animals"


def write_lists(folder, text=lambda part, names: "\n".join(names), file="{}.txt", **changed):
    folder.mkdir(exist_ok=True)
    for part, names in (LISTS | changed).items():
        (folder / file.format(part)).write_text(text(part, names), encoding="utf-8")
    return str(folder)


def test_lists_split_any_dataset_and_leave_out_what_they_do_not_name(animals, tmp_path):
    images = load(animals, class_lists=write_lists(tmp_path / "Lists"), image_size=8)
    assert parts(images) == parts(images, split_seed=3) == EXPECTED
    assert everything(images)[::6, 0, 0, 0].tolist() == [30, 40, 50, 60, 80, 90]
    assert images.catalogue.name == "animals (split by lists)" and "insects/bee" in str(images.catalogue.notes)
    swapped = load(
        animals, class_lists=write_lists(tmp_path / "Lists", val=["cod", "eel"], test=["birds"]), image_size=8
    )
    assert parts(swapped)[2] == EXPECTED[1] and swapped.catalogue.fingerprint != images.catalogue.fingerprint


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("{}.txt", lambda part, names: "\ufeff" + "".join(f" {name.upper()}\t\r\n\r\n" for name in names)),
        ("{}.txt", lambda part, names: "\n".join(f"{GROUPS[part]}\\{name}" for name in names)),
        ("{}.txt", lambda part, names: f"# the {part} classes\n{GROUPS[part]}"),
        ("my-{}-classes.TXT", lambda part, names: "\n".join(names[::-1] * 2)),
        ("{}.json", lambda part, names: json.dumps([[GROUPS[part], name] for name in names])),
        ("{}.json", lambda part, names: json.dumps({"class_names": names})),
        ("{}.csv", lambda part, names: "Title\nfile;Label\n" + "".join(f"a.jpg;{name}\n;\n" for name in names)),
    ],
)
def test_lists_as_people_save_them_give_the_same_data(animals, tmp_path, file, text):
    clean = find(str(animals), write_lists(tmp_path / "clean"))
    assert find(str(animals), write_lists(tmp_path / "other", text, file)).content == clean.content
    named = ", ".join(str(tmp_path / "other" / file.format(part)) for part in LISTS)
    assert find(str(animals), named).content == clean.content


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"test": ["cod", "Fox"]}, "both hold the class mammals/fox"),
        ({"test": ["cod", "fish/eal"]}, "Did you mean fish/eel"),
        ({"test": [" "]}, "lists no class"),
        ({"novel": ["bee"]}, "2 test lists"),
    ],
)
def test_a_wrong_list_is_named(animals, tmp_path, changed, message):
    with pytest.raises(InputError, match=message):
        find(str(animals), write_lists(tmp_path / "lists", **changed))


def test_an_ambiguous_name_a_wrong_order_and_an_unknown_split_are_refused(animals, tmp_path):
    lists = write_lists(tmp_path / "lists")
    with pytest.raises(InputError, match="named like a test list, but stands as val"):
        find(str(animals), ",".join(f"{lists}/{part}.txt" for part in ("train", "test", "val")))
    with pytest.raises(InputError, match="nor a built-in split"):
        find(str(animals), "vinyal")
    with pytest.raises(InputError, match="train list of CIFAR-FS names 'apple'"):
        find(str(animals), "CIFAR-FS")
    save(animals / "insects/fox/0.png", 1)
    with pytest.raises(InputError, match=r"several meanings.*insects/fox"):
        find(str(animals), lists)


@pytest.fixture(scope="module")
def cifar(tmp_path_factory):
    """CIFAR-100's pickles, and the same images in class folders."""
    root, rng = tmp_path_factory.mktemp("cifar"), np.random.default_rng(0)
    names = sorted([*cifar_fs.SPLIT.train, *cifar_fs.SPLIT.val, *cifar_fs.SPLIT.test])
    (batches := root / "pickles/cifar-100-python").mkdir(parents=True)
    (batches / "meta").write_bytes(pickle.dumps({"fine_label_names": names}))
    for batch, count in (("train", 200), ("test", 100)):
        labels, files = (rng.permutation(count) % 100).tolist(), [f"{n}.png" for n in rng.permutation(count)]
        pixels = rng.integers(0, 256, (count, 32, 32, 3), np.uint8)
        rows = pixels.transpose(0, 3, 1, 2).reshape(count, -1)
        (batches / batch).write_bytes(pickle.dumps({"data": rows, "fine_labels": labels, "filenames": files}, 2))
        for image, label, file in zip(pixels, labels, files, strict=True):
            (folder := root / "folders" / batch / names[label]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / file)
    return root


def test_cifar_fs_is_the_same_from_pickles_and_from_class_folders(cifar):
    images = load(cifar / "pickles")
    assert images.catalogue.name == "CIFAR-FS (300 of 60,000 images)"
    assert images.catalogue == load(cifar / "folders", class_lists="cifar-fs").catalogue
    assert images.catalogue == load(cifar / "pickles/cifar-100-python", class_lists="cifar-fs").catalogue
    train, val, test = parts(images, shots=1, score_shots=1)
    assert (len(train), len(val), len(test)) == (64, 16, 20) and "whale" in test


def test_cifar_fs_by_name_is_downloaded_once_or_says_what_to_get(cifar, monkeypatch):
    import torchvision

    def offline(root, download):
        raise OSError("no network")

    monkeypatch.setattr(torchvision.datasets, "CIFAR100", offline)
    with pytest.raises(InputError, match=r"no network.*cifar-100-python\.tar\.gz"):
        find("cifar-fs")
    monkeypatch.setattr(
        torchvision.datasets,
        "CIFAR100",
        lambda root, download: shutil.copytree(cifar / "pickles", root, dirs_exist_ok=True),
    )
    downloaded = find("cifar-fs")
    monkeypatch.setattr(torchvision.datasets, "CIFAR100", offline)
    assert downloaded.content == find("CIFAR-FS").content == find(str(cifar / "pickles")).content


def test_a_cifar_batch_that_is_cut_short_is_named(cifar, tmp_path):
    folder = shutil.copytree(cifar / "pickles/cifar-100-python", tmp_path / "cut")
    (folder / "train").write_bytes((folder / "train").read_bytes()[:5000])
    with pytest.raises(InputError, match="train is not a batch of CIFAR-100"):
        load(folder)


def stroke(path, length):
    path.parent.mkdir(parents=True, exist_ok=True)
    drawing = Image.new("1", (105, 105), 1)
    drawing.paste(0, (10, 10, 30, length))
    drawing.save(path)


RUN_SETTINGS = {"protocol": "episodic", "score_way": 3, "score_shots": 1, "shots": 1, "queries": 1}


@pytest.fixture
def runs(tmp_path):
    """Two runs of three characters, whose queries are numbered in another order than their references."""
    for alphabet in "ABC":
        for number in range(3):
            stroke(tmp_path / f"images_background/{alphabet}/character01/{number}.png", 40 + number)
    for run in ("run01", "run02"):
        pairs = [(f"{run}/test/item0{(n + 1) % 3}.png", f"{run}/training/class0{n}.png") for n in range(3)]
        for number, (query, reference) in enumerate(pairs):
            stroke(tmp_path / "runs" / reference, 30 + 30 * number)
            stroke(tmp_path / "runs" / query, 33 + 30 * number)
        (tmp_path / "runs" / run / "class_labels.txt").write_text("".join(f"{q} {r}\r\n" for q, r in sorted(pairs)))
    return tmp_path / "runs"


def test_lakes_runs_are_the_test_whatever_the_seed(runs, tmp_path):
    images, s = load(runs), Settings(**RUN_SETTINGS)
    assert images.catalogue == load(shutil.make_archive(tmp_path / "all_runs", "zip", runs)).catalogue
    split, ink = split_classes(images.catalogue, s), everything(images).sum((1, 2, 3), dtype=int)
    assert {images.catalogue.groups[index] for index in split.train + split.val} == set("ABC")
    first, second = (Tasks(s, images, split, seed, final=True).test for seed in (0, 1))
    assert len(first) == 2 and [d.queries.tolist() for d in first] == [d.queries.tolist() for d in second]
    for draw in first:
        assert draw.reference_labels.tolist() == draw.query_labels.tolist() == [0, 1, 2]
        assert (np.diff(np.stack([ink[draw.references], ink[draw.queries]], 1).ravel()) > 0).all()


def test_a_run_on_lakes_runs_has_its_interval_and_must_describe_their_tasks(runs):
    settings = RUN_SETTINGS | {"width": 4, "steps": 1, "way": 3, "reports": 1, "score_draws": 2}
    data = few_shot.prepare(str(runs), settings)["path"]
    metrics = Experiment(settings, PrintedRun(0, "final", data), torch.device("cpu")).train_and_score()
    assert metrics["test_top1"] > 0.5 and "test_top1_episode_ci" in metrics
    with pytest.raises(InputError, match="Set protocol=episodic score_way=3 score_shots=1"):
        few_shot.prepare(str(runs), {})
    (runs / "run02/test/item01.png").write_text("damaged")
    with pytest.raises(InputError, match=r"item01\.png cannot be read"):
        load(runs)
    (runs / "run02/class_labels.txt").write_text("a.png b.png\nc.png b.png\n")
    with pytest.raises(InputError, match="a reference of its own"):
        load(runs)


def test_vinyals_split_takes_whole_alphabets_apart_from_gurmukhi(tmp_path):
    for name in (*omniglot.VINYALS.train, *omniglot.VINYALS.val, *omniglot.VINYALS.test):
        part = "images_evaluation" if name in ("Angelic", "Keble") else "images_background"
        stroke(tmp_path / part / (name if "/" in name else f"{name}/character01") / "0.png", 50)
    classes = find(str(tmp_path), "Vinyals").read(28)[0]
    homes = {found.name: found.part for found in classes}
    assert [list(homes.values()).count(part) for part in ("", "val", "test")] == [4 * (32 + 41), 4 * 5, 4 * (12 + 4)]
    assert [homes[f"{name}/90"] for name in ("Angelic/character01", "Gurmukhi/character42")] == ["", "test"]


@pytest.mark.skipif(not FORMATS.exists(), reason="needs the published class lists in $FEWSWEEP_FORMATS")
@pytest.mark.parametrize("part", ["train", "val", "test"])
def test_the_built_in_splits_equal_the_published_lists(part):
    listed = json.loads((FORMATS / f"cifar-fs-{part}.json").read_text())
    assert sorted(getattr(cifar_fs.SPLIT, part)) == sorted(name for _, name in listed)
    characters = {line.rpartition("/")[0] for line in (FORMATS / f"vinyals-{part}.txt").read_text().split()}
    expected = {name if name.startswith("Gurmukhi") else name.partition("/")[0] for name in characters}
    assert set(getattr(omniglot.VINYALS, part)) == expected


@pytest.mark.parametrize("budget", ["quick", "cpu", "full"])
@pytest.mark.parametrize("name", ["omniglot-vinyals", "omniglot-runs", "cifar-fs"])
def test_a_benchmarks_space_plans_a_cell_for_each_published_figure(monkeypatch, name, budget):
    names = tuple(map(str, range(400)))
    facts = Catalogue("benchmark", "large", 32, 3, False, names, names, (20,) * 400, ("",) * 400)
    plan = few_shot_plan(monkeypatch, search_spaces.load(name, budget), facts)
    jobs = [plan.final(cell, None, {}, 0) for cell in plan.cells]
    assert all(job.settings["shots"] == job.settings["score_shots"] for job in jobs)
    baseline = {factor: levels[0] for factor, levels in plan.space.factors.items()}
    assert all(baseline | result.cell in [job.levels for job in jobs] for result in plan.space.published.results)
