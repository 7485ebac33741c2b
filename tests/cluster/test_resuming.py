"""A command's folder follows its run to another node, through S3."""

import json
import random

import pytest

from orchestrator import analysis, export
from orchestrator._storage.store import Store
from tests.cluster.test_nodes import HEAD, start_worker, wait_for_gpus
from tests.orchestrator.fixtures import Project, wait_for
from tests.orchestrator.running.command.test_command import program

pytestmark = pytest.mark.cluster
OUT = "s3://results/long"


def test_a_checkpoint_of_several_chunks_outlives_its_node(lab, aws, tmp_path):
    (lab.folder / "weights").write_bytes(weights := random.Random(0).randbytes(40_000_000))
    script = f"""echo $2 >> {lab.folder}/paths; cd $2
        if [ $TOY_NODE = 3 ]; then
            echo epoch 1 acc: 0.1; mkdir deep; cp {lab.folder}/weights deep/last.pt; echo epoch 2 acc: 0.9; sleep 600
        fi
        cmp deep/last.pt {lab.folder}/weights && echo epoch 2 acc: 0.2"""
    project = Project(tmp_path / "project", lab.env)
    program(project.folder, script, "{a} {folder}")
    lab.run(*HEAD.split())
    (own := lab.folder / "own").mkdir()
    doomed = start_worker(lab, 3, own, TMPDIR=str(own))
    wait_for_gpus(lab, 1)
    process = project.start("--out", OUT, "--checkpoint-every", "0")

    def is_copied():
        store = Store(OUT)
        states = [json.loads(store.read(name)) for name in store.names("unfinished") if name.endswith("state.json")]
        return any(entry["size"] == len(weights) for state in states for entry, _ in state["copies"])

    wait_for(is_copied, 300)
    doomed.kill()
    start_worker(lab, 4, own, TMPDIR=str(own))
    project.finish(process)
    first, second = (lab.folder / "paths").read_text().split()
    assert first == second and list(analysis.load(OUT).curves.acc) == [0.1, 0.2] and not Store(OUT).names("unfinished")
    assert export.main([OUT, "--to", str(tmp_path / "best")]) == 0
    assert (tmp_path / "best/deep/last.pt").read_bytes() == weights

    (project.folder / "score.sh").write_text(f"cmp $1/deep/last.pt {lab.folder}/weights && echo node: $TOY_NODE")
    scoring = ["--command", "sh score.sh {folder}", "--metrics", r"node=node: (\d)"]
    lab.run("python", "-m", "orchestrator", "evaluate", OUT, *scoring, cwd=project.folder)
    assert list(analysis.load(OUT).finals.node) == [4]
