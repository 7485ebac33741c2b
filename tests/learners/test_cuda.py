"""The GPU against the CPU. Skipped where there is no GPU."""

import dataclasses

import pytest
import torch

from tests.learners.fixtures import CELLS, VARIANTS, experiment, name, patterns

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("cell", CELLS, ids=name)
def test_loss_gradients_and_scores_agree_with_the_cpu(cell):
    cpu, gpu = experiment(cell), experiment(cell, device="cuda")
    cpu.trainer._rng.manual_seed(0)
    episode = cpu.trainer._draw()
    moved = {key: value.cuda() for key, value in vars(episode).items() if isinstance(value, torch.Tensor)}
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        losses = [cpu.trainer.loss(episode)[0], gpu.trainer.loss(dataclasses.replace(episode, **moved))[0]]
        gradients = [
            torch.cat([part.flatten().cpu() for part in torch.autograd.grad(loss, [*run.trainer.model.parameters()])])
            for loss, run in zip(losses, (cpu, gpu), strict=True)
        ]
        scores = [run._score(run.val_draws).loss for run in (cpu, gpu)]
    assert losses[1].item() == pytest.approx(losses[0].item(), rel=1e-3, abs=1e-5)
    assert (gradients[1] - gradients[0]).norm() < 1e-2 * gradients[0].norm()
    assert scores[1] == pytest.approx(scores[0], rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("cell", CELLS, ids=name)
def test_a_step_never_waits_for_the_gpu_and_the_run_finishes(cell, precision):
    run = experiment({**cell, "precision": precision}, device="cuda")
    run.trainer.step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        run.trainer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert 0 <= run.train_and_score()["test_top1"] <= 1


@pytest.mark.parametrize("settings", VARIANTS.values(), ids=VARIANTS)
def test_the_papers_variants_finish(settings):
    assert 0 <= experiment(settings, patterns(60), device="cuda").train_and_score()["test_top1"] <= 1


@pytest.mark.parametrize(("first", "second"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_resumes_on_either_device(first, second):
    whole = experiment({"confusable": True}, device=first, checkpoint_due=True)
    whole.train_and_score()
    resumed = experiment({"confusable": True}, device=second, start_from=whole.run.checkpoints[1])
    assert resumed.train_and_score()["train_steps"] == 4
    assert [point["step"] for point in resumed.run.curve] == [4]
