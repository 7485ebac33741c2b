title: Few-shot learning on long-tailed classes
description: Localization paper, Table 1, on meta-iNat

factors:
  learner: [pn, softmax, softmax_reweighted, softmax_resampled, transfer]
  batch_folding: [false, true]
  localizer: [none, few_shot, unsupervised]
  covariance_pooling: [false, true]
exclude:  # leaves the paper's rows
  - {learner: [softmax, softmax_reweighted, softmax_resampled, transfer], batch_folding: true}
  - {batch_folding: false, localizer: [few_shot, unsupervised]}
  - {localizer: none, covariance_pooling: true}

fixed: {protocol: long_tail, sampling: proportional, lr_schedule: step, masked_covariance: paper}

budgets:
  quick:
    seeds: 1
    fixed: {width: 24, way: 10, shots: 3, queries: 5, localizer_images: 1, train_images: 20000, lr: 5e-3,
            max_image_size: 32, score_draws: 2, score_images: 1500, reports: 3}
  full:
    data: meta-inat
    seeds: 4
    fixed: {way: 20, shots: 5, queries: 15, localizer_images: 5, passes: 50, lr: 1e-3, flip: true,
            logit_scale: 1, learn_scale: false, mask_sharpness: 1, val_fraction: 0.05}

published:
  source: Wertheimer and Hariharan (2019), Table 1
  data: meta-iNat
  results:
    - cell: {learner: softmax}
      metrics: {test_top1: 0.1335, test_top1_per_class: 0.0655, test_top5: 0.3446, test_top5_per_class: 0.2005}
    - cell: {learner: softmax_reweighted}
      metrics: {test_top1: 0.0692, test_top1_per_class: 0.0788, test_top5: 0.2194, test_top5_per_class: 0.2253}
    - cell: {learner: softmax_resampled}
      metrics: {test_top1: 0.0154, test_top1_per_class: 0.0099, test_top5: 0.0377, test_top5_per_class: 0.0275}
    - cell: {learner: transfer}
      metrics: {test_top1: 0.1739, test_top1_per_class: 0.1761, test_top5: 0.4103, test_top5_per_class: 0.4081}
    - cell: {}
      metrics: {test_top1: 0.1607, test_top1_per_class: 0.1755, test_top5: 0.421, test_top5_per_class: 0.4198}
    - cell: {batch_folding: true}
      metrics: {test_top1: 0.2004, test_top1_per_class: 0.2081, test_top5: 0.4786, test_top5_per_class: 0.4657}
    - cell: {batch_folding: true, localizer: few_shot}
      metrics: {test_top1: 0.2625, test_top1_per_class: 0.2629, test_top5: 0.5543, test_top5_per_class: 0.5301}
    - cell: {batch_folding: true, localizer: unsupervised}
      metrics: {test_top1: 0.2875, test_top1_per_class: 0.2839, test_top5: 0.579, test_top5_per_class: 0.5527}
    - cell: {batch_folding: true, localizer: unsupervised, covariance_pooling: true}
      metrics: {test_top1: 0.3274, test_top1_per_class: 0.3052, test_top5: 0.6132, test_top5_per_class: 0.5662}
    - cell: {batch_folding: true, localizer: few_shot, covariance_pooling: true}
      metrics: {test_top1: 0.3552, test_top1_per_class: 0.3169, test_top5: 0.6376, test_top5_per_class: 0.5733}
