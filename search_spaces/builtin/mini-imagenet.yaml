title: Batch folding, localization and covariance pooling on 5-way tasks
description: Localization paper, Table 5, 5-way on mini-ImageNet

factors:
  shots: [5, 1]
  batch_folding: [false, true]
  localizer: [none, few_shot]
  covariance_pooling: [false, true]
exclude:  # leaves the paper's rows
  - {batch_folding: true, localizer: few_shot}
  - {localizer: none, covariance_pooling: true}

fixed: {protocol: episodic, score_way: 5, score_queries: 15, lr_schedule: step, masked_covariance: paper}
cases:
  - {when: {shots: 1}, fixed: {score_shots: 1}}

conditions: [shots]
labels:
  shots: {name: Shots, meaning: "Labelled images per class, in training and in the test"}

budgets:
  quick:
    seeds: 1
    fixed: {width: 24, way: 10, queries: 5, localizer_images: 1, train_images: 20000, lr: 5e-3,
            max_image_size: 32, score_draws: 60, reports: 3}
  full:
    data: mini-imagenet
    seeds: 4
    fixed: {way: 20, queries: 15, localizer_images: 5, passes: 140, lr: 1e-3, flip: true,
            logit_scale: 1, learn_scale: false, mask_sharpness: 1, score_draws: 1200}

published:
  source: Wertheimer and Hariharan (2019), Table 5, which used its own selection of ImageNet with boxes
  data: mini-ImageNet
  results:
    - cell: {}
      metrics: {test_top1: 0.6576}
    - cell: {batch_folding: true}
      metrics: {test_top1: 0.652}
    - cell: {localizer: few_shot}
      metrics: {test_top1: 0.6785}
    - cell: {localizer: few_shot, covariance_pooling: true}
      metrics: {test_top1: 0.6945}
    - cell: {shots: 1}
      metrics: {test_top1: 0.4997}
    - cell: {shots: 1, batch_folding: true}
      metrics: {test_top1: 0.4767}
    - cell: {shots: 1, localizer: few_shot}
      metrics: {test_top1: 0.511}
    - cell: {shots: 1, localizer: few_shot, covariance_pooling: true}
      metrics: {test_top1: 0.4964}
