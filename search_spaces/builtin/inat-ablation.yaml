title: Batch folding, localization and covariance pooling, in every combination
description: Localization paper, the supplement's 12 cells, on meta-iNat

factors:
  batch_folding: [false, true]
  localizer: [none, few_shot, unsupervised]
  covariance_pooling: [false, true]

fixed: {protocol: long_tail, sampling: proportional, lr_schedule: step, masked_covariance: paper}

budgets:
  quick:
    seeds: 1
    fixed: {width: 24, way: 10, shots: 3, queries: 5, localizer_images: 1, train_images: 20000, lr: 5e-3,
            max_image_size: 32, score_draws: 2, score_images: 1500, reports: 3}
  cpu:  # a minute a run on 20,000 images
    seeds: 3
    fixed: {width: 24, way: 10, shots: 5, queries: 15, localizer_images: 5, train_images: 80000, lr: 3e-3, flip: true,
            max_image_size: 48, reports: 2}
  full:
    data: meta-inat
    seeds: 4
    fixed: {way: 20, shots: 5, queries: 15, localizer_images: 5, passes: 50, lr: 1e-3, flip: true,
            logit_scale: 1, learn_scale: false, mask_sharpness: 1, val_fraction: 0.05}

published:
  source: Wertheimer and Hariharan (2019), supplement, section 7
  data: meta-iNat
  results:
    - cell: {}
      metrics: {test_top1: 0.1607, test_top1_per_class: 0.1755, test_top5: 0.421, test_top5_per_class: 0.4198}
    - cell: {batch_folding: true}
      metrics: {test_top1: 0.2004, test_top1_per_class: 0.2081, test_top5: 0.4786, test_top5_per_class: 0.4657}
    - cell: {localizer: few_shot}
      metrics: {test_top1: 0.2155, test_top1_per_class: 0.2237, test_top5: 0.502, test_top5_per_class: 0.487}
    - cell: {covariance_pooling: true}
      metrics: {test_top1: 0.2431, test_top1_per_class: 0.2464, test_top5: 0.5329, test_top5_per_class: 0.5109}
    - cell: {localizer: unsupervised}
      metrics: {test_top1: 0.2432, test_top1_per_class: 0.2468, test_top5: 0.5316, test_top5_per_class: 0.5144}
    - cell: {localizer: unsupervised, covariance_pooling: true}
      metrics: {test_top1: 0.256, test_top1_per_class: 0.2551, test_top5: 0.5466, test_top5_per_class: 0.5204}
    - cell: {batch_folding: true, localizer: few_shot}
      metrics: {test_top1: 0.2625, test_top1_per_class: 0.2629, test_top5: 0.5543, test_top5_per_class: 0.5301}
    - cell: {localizer: few_shot, covariance_pooling: true}
      metrics: {test_top1: 0.2746, test_top1_per_class: 0.2639, test_top5: 0.5637, test_top5_per_class: 0.5237}
    - cell: {batch_folding: true, localizer: unsupervised}
      metrics: {test_top1: 0.2875, test_top1_per_class: 0.2839, test_top5: 0.579, test_top5_per_class: 0.5527}
    - cell: {batch_folding: true, covariance_pooling: true}
      metrics: {test_top1: 0.3106, test_top1_per_class: 0.2907, test_top5: 0.6041, test_top5_per_class: 0.555}
    - cell: {batch_folding: true, localizer: unsupervised, covariance_pooling: true}
      metrics: {test_top1: 0.3274, test_top1_per_class: 0.3052, test_top5: 0.6132, test_top5_per_class: 0.5662}
    - cell: {batch_folding: true, localizer: few_shot, covariance_pooling: true}
      metrics: {test_top1: 0.3552, test_top1_per_class: 0.3169, test_top5: 0.6376, test_top5_per_class: 0.5733}
