description: Many short trainings of two cells, from which benchmarks.verdicts makes studies with no real effect
data: omniglot
factors:
  learner: [pn, r2d2]
seeds: 150
fixed: {width: 16, way: 20, shots: 2, queries: 3, train_images: 6000, lr: 1e-2, lr_schedule: cosine, image_size: 16,
        protocol: episodic, score_way: 20, score_queries: 3, score_draws: 20, reports: 1}
