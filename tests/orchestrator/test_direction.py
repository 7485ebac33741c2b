import json
import shutil
from pathlib import Path

import pytest

from orchestrator import InputError, analysis
from search_spaces import load, mode_by_name
from tests.orchestrator.fixtures import simulate, sweep_in, write_space

NAMES = {
    "min": "val_rmse val/loss valLoss val_nll test_ece top1_error error_top5 dice_loss eval_wer Loss/train val_fid "
    "error_rate brier_score negative_log_likelihood cross_entropy val_loss_epoch seconds",
    "max": "acc val_top1 test_top5_per_class Acc@1 val_mIoU metrics/mAP50-95(B) eval_rougeL f1_macro ndcg@10 r2 "
    "cifar_acc neg_mean_squared_error log_likelihood success_rate eval_matthews_correlation exact_match",
    None: "score y error_reduction accuracy_drop neg_loss 1-acc -loss loss_scale loss_dice acc_std acc_at_best_loss "
    "tokens_per_seconds steps_to_accuracy survival_time elbo",
}


@pytest.mark.parametrize("mode", NAMES)
def test_a_name_tells_its_direction_or_none(mode):
    assert {name: mode_by_name(name) for name in NAMES[mode].split()} == dict.fromkeys(NAMES[mode].split(), mode)


def train(settings, run):
    cost = 1 + 2 * settings["a"] + run.seed % 97 / 1e3
    return {"val_rmse": cost, "test_ece": cost, "val_y": cost, "test_y": cost, "z": cost}


def test_a_factor_that_triples_the_error_is_worse(tmp_path):
    simulate(write_space(tmp_path, metric={"select": "val_rmse", "report": "test_ece"}, seeds=4), train=train)
    found = analysis.load(tmp_path / "out")
    assert (found.effects.verdict.item(), found.best) == ("worse", "a=0")
    with pytest.raises(InputError, match="Give --mode"):
        analysis.load(tmp_path / "out", "z")
    assert analysis.load(tmp_path / "out", "z", "max").best == "a=0"
    assert analysis.load(tmp_path / "out", "val_rmse", "max").best == "a=1"


@pytest.mark.parametrize(
    ("metric", "key"),
    [({"select": "val_y"}, "`mode"), ({"select": "val_acc", "report": "z", "mode": "max"}, "`report_mode")],
)
def test_an_unknown_name_is_refused_before_any_run(tmp_path, metric, key):
    with pytest.raises(InputError, match=key):
        sweep_in(write_space(tmp_path, metric=metric))


def test_a_mode_belongs_to_its_quantity(tmp_path):
    metric = {"select": "val_y", "report": "test_y", "mode": "min"}
    write_space(tmp_path, metric=metric, budgets={"quick": {"metric": {"select": "val_acc", "report": "test_acc"}}})
    assert load(tmp_path / "space.yaml", "full").metric.mode_of("test_y") == "min"
    assert load(tmp_path / "space.yaml", "quick").metric.mode_of("test_acc") == "max"


def test_a_stored_folder_opens_with_the_direction_of_its_names(tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "released/1/shots", tmp_path / "out")
    manifest = json.loads((out / "sweep.json").read_text())
    manifest["space"]["metric"] |= {"select": "val_loss", "report": "images_seen", "mode": "max"}
    (out / "sweep.json").write_text(json.dumps(manifest))
    found = analysis.load(out)
    assert (found.selecting.sign, found.scale.sign) == (-1, 1)
    assert sum("as better" in line for line in found.snapshot.warnings()) == 2
