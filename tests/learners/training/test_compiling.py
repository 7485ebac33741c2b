import torch

from learners._training import stepper


def test_a_worker_goes_on_compiling_beyond_both_of_pytorchs_limits():
    graphs = []
    with torch._dynamo.config.patch(recompile_limit=2, accumulated_recompile_limit=3):
        stepper._feature_maps.__wrapped__("kernels")
        doubled = torch.compile(lambda x: 2 * x, backend=lambda graph, _: graphs.append(graph) or graph, dynamic=False)
        for size in range(2, 8):
            doubled(torch.ones(size))
    assert len(graphs) == 6
