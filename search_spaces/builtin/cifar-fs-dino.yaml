title: A frozen DINO ViT-S/16 on CIFAR-FS's 5-way tasks
description: Hu et al.'s pretrained encoder with no training, on CIFAR-FS

factors:
  score_shots: [1, 5]
  learner: [pmn, logistic]  # pmn is the paper's cosine to the class mean

data: cifar-fs
seeds: 3
shared_seeds: true  # nothing is trained, so a seed only draws the tasks, and all cells should get the same
fixed: {class_lists: cifar-fs, backbone: "timm:vit_small_patch16_224.dino", frozen: true, pooling: own, steps: 0,
        protocol: episodic, score_way: 5, score_queries: 15, score_draws: 2000}

budgets:
  quick:  # a twelfth of the encoder's work
    seeds: 1
    fixed: {image_size: 64, score_draws: 200}

published:
  source: Hu et al. (2022), before meta-training, to the nearest point. They enlarge the images bilinearly, which alone costs 5 to 9 points
  data: CIFAR-FS
  results:
    - cell: {}
      metrics: {test_top1: 0.59}
    - cell: {score_shots: 5}
      metrics: {test_top1: 0.8}
