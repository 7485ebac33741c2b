import json

import pytest

from orchestrator import analysis
from orchestrator._report.caveats import caveats
from orchestrator._storage.snapshot import Snapshot
from orchestrator._terminal.early_checks import EarlyChecks
from tests.orchestrator.fixtures import numbers, simulate

# `large` matters much, `small` hardly, and `lost` is not read.
SCRIPT = 'echo "epoch 1 loss: $1.$(($4 % 1000))$2"'
NOTICE = "lost=0 and lost=1 gave identical numbers"


def sweep(folder, order=0, **space):
    (folder / "fit.sh").write_text(SCRIPT)
    usual = {"command": "sh fit.sh {large} {small} {lost} {seed}", "metrics": {"loss": r"loss: (\S+)"}, "seeds": 3}
    factors = {"large": [1, 100], "small": [1, 2], "lost": [0, 1]}
    (folder / "space.yaml").write_text(json.dumps({**usual, "factors": factors, "most_changes": 1, **space}))
    return simulate(folder, slots=1 + order, order=order)


@pytest.mark.parametrize(("space", "order", "probes"), [({}, 0, 2), ({}, 3, 2), ({"shared_seeds": True}, 0, 0)])
def test_a_factor_that_the_program_ignores_is_found_at_little_cost(tmp_path, space, order, probes):
    assert len(sweep(tmp_path, order, **space)) == 12 + probes and sweep(tmp_path, **space) == []
    assert len(numbers(tmp_path / "out")) == 12 and numbers(tmp_path / "out", "superseded").empty
    (said,) = [line for line in caveats(analysis.load(tmp_path / "out")) if "identical" in line]
    assert NOTICE in said


def test_the_first_run_is_shown_and_the_notice_comes_before_the_third_replicate(tmp_path):
    jobs, said = sweep(tmp_path), []
    snapshot = Snapshot.load(str(tmp_path / "out"))
    first = snapshot.records[jobs[0].place.run_id]
    snapshot.store.write(f"logs/{first.run_id}.log", f"loss: 9\nepoch 1 loss: {first.metrics['loss']}\n".encode())
    checks = EarlyChecks(snapshot.manifest.space, [], snapshot.store, said.append)
    for job in jobs[:10]:
        checks.ended(job, snapshot.records[job.place.run_id])
    assert len(said) == 2 and f"from: epoch 1 loss: {first.metrics['loss']}" in said[0] and NOTICE in said[1]
