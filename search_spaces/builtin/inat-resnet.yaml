title: Few-shot learning on long-tailed classes, with ResNet-50 features
description: Localization paper, Table 4, on meta-iNat with ResNet-50 features

factors:
  learner: [pn, transfer_top, transfer_full]
  batch_folding: [false, true]
  localizer: [none, few_shot]
  covariance_pooling: [false, true]
exclude:  # leaves the paper's rows
  - {learner: [transfer_top, transfer_full], batch_folding: true}
  - {batch_folding: false, localizer: [few_shot]}
  - {localizer: none, covariance_pooling: true}

fixed: {protocol: long_tail, sampling: proportional, lr_schedule: step, masked_covariance: paper, backbone: resnet50}

budgets:
  quick:
    seeds: 1
    fixed: {width: 24, way: 10, shots: 3, queries: 5, localizer_images: 1, train_images: 4000, lr: 2e-3,
            max_image_size: 48, score_draws: 2, score_images: 1500, reports: 3,
            max_train_classes: 32, val_fraction: 0.06, test_fraction: 0.06, batch_size: 32}
  full:
    data: meta-inat
    seeds: 4
    fixed: {way: 20, shots: 5, queries: 15, localizer_images: 5, passes: 50, lr: 1e-3, flip: true,
            logit_scale: 1, learn_scale: false, mask_sharpness: 1, val_fraction: 0.05}

published:
  source: Wertheimer and Hariharan (2019), Table 4
  data: meta-iNat
  results:
    - cell: {learner: transfer_top}
      metrics: {test_top1: 0.1927, test_top1_per_class: 0.1872, test_top5: 0.4402, test_top5_per_class: 0.412}
    - cell: {learner: transfer_full}
      metrics: {test_top1: 0.2252, test_top1_per_class: 0.1822, test_top5: 0.4816, test_top5_per_class: 0.4038}
    - cell: {}
      metrics: {test_top1: 0.3535, test_top1_per_class: 0.3559, test_top5: 0.6782, test_top5_per_class: 0.6633}
    - cell: {batch_folding: true}
      metrics: {test_top1: 0.3736, test_top1_per_class: 0.3673, test_top5: 0.6925, test_top5_per_class: 0.6703}
    - cell: {batch_folding: true, localizer: few_shot}
      metrics: {test_top1: 0.462, test_top1_per_class: 0.4443, test_top5: 0.7587, test_top5_per_class: 0.7326}
    - cell: {batch_folding: true, localizer: few_shot, covariance_pooling: true}
      metrics: {test_top1: 0.5125, test_top1_per_class: 0.4604, test_top5: 0.775, test_top5_per_class: 0.7214}
