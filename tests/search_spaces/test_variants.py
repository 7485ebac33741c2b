import pytest

import search_spaces
from search_spaces import SpaceError, dump, with_arguments
from tests.orchestrator.fixtures import simulate, write_space

SPACE = """
fixed: {model: net, dropout: 0.3, epochs: 9}
ablate: [mixup, dropout: 0, decay: 0.0]
variants:
  SVM: {model: svm, C: {low: 1, high: 9}, lr: N/A, mixup: n/a}
  2024: {epochs: {choices: [1, 2]}, lr: {low: 1.0, high: 2.0}}
tune: {per: [], params: {lr: {low: 0.01, high: 0.1}, decay: {low: 0.1, high: 0.2}}}
"""


def load(folder, text):
    (folder / "space.yaml").write_text(text)
    return search_spaces.load(folder / "space.yaml")


def test_each_variant_has_its_own_settings_and_parameters(tmp_path):
    space = load(tmp_path, SPACE)
    found = {c["variant"]: (space.settings(c), {n: p.high for n, p in space.params(c).items()}) for c in space.cells()}
    full, tuned = {"mixup": True, "model": "net", "dropout": 0.3, "epochs": 9}, {"lr": 0.1, "decay": 0.2}
    assert found == {
        "Full": (full, tuned),
        "w/o mixup": (full | {"mixup": False}, tuned),
        "w/o dropout": (full | {"dropout": 0}, tuned),
        "w/o decay": (full | {"decay": 0.0}, {"lr": 0.1}),
        "SVM": ({"model": "svm", "dropout": 0.3, "epochs": 9}, {"decay": 0.2, "C": 9}),
        "2024": ({"mixup": True, "model": "net", "dropout": 0.3}, {"decay": 0.2, "epochs": None, "lr": 2.0}),
    }
    assert space.tuned_per == ["variant"] and load(tmp_path, dump(space)) == space
    shortened = with_arguments(space, ["lr=0.5"], None, None)
    assert [shortened.settings(cell).get("lr") for cell in space.cells()] == [0.5, 0.5, 0.5, 0.5, None, 0.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variants: {A: {}, B: {x: 1}}\nfixed: {x: 1}", "A and B have the same settings"),
        ("variants: {A: {}, B: {x: 1}}\nfactors: {x: [1, 2]}", "both a factor and a setting of the variant B"),
        ("variants: {A: {}, B: {Mixup: false}}\nfixed: {mixup: true}", "Did you mean mixup"),
        ("variants: {A: {}, B: {lr: n/a}}", "no shared setting 'lr'"),
        ("variants: {A: {}, B: {C: {low: 1}}}", "variants.B.C: give low and high"),
        ("variants: [A, B]", "give each name its settings"),
        ("variants: {A: {}}\nfactors: {variant: [x, y]}", "which this space has already"),
        ("ablate: [dropout]\nfixed: {dropout: 0.3}", "Give the value that removes it"),
        ("ablate: [dropout: 0]", "dropout has no value in Full"),
        ("ablate: [lr]\ntune: {params: {lr: {low: 1, high: 2}}}", "Give the value that removes it"),
        ("ablate: [a]\ncommand: echo {seed}\nmetrics: {acc: '(.)'}", r"\{a\} is never used"),
    ],
)
def test_a_variant_that_would_mislead_is_refused(tmp_path, text, message):
    with pytest.raises(SpaceError, match=message):
        load(tmp_path, text)


def test_a_run_is_the_same_under_any_name(tmp_path):
    assert len(simulate(write_space(tmp_path, factors={"a": [0, 1]}))) == 4
    rows = {"Ours": {"a": 1}, "Plain": {"a": 0}, "New": {"a": 2}}
    assert {job.levels["variant"] for job in simulate(write_space(tmp_path, factors=None, variants=rows))} == {"New"}
