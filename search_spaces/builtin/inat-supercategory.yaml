title: Few-shot learning on unseen supercategories
description: Localization paper, Table 3, tested on meta-iNat's insects and arachnids

factors:
  learner: [pn, softmax_reweighted, transfer]
  batch_folding: [false, true]
  localizer: [none, few_shot, unsupervised]
  covariance_pooling: [false, true]
exclude:  # leaves the paper's rows
  - {learner: [softmax_reweighted, transfer], batch_folding: true}
  - {batch_folding: false, localizer: [few_shot, unsupervised]}
  - {localizer: none, covariance_pooling: true}

fixed: {protocol: long_tail, sampling: proportional, lr_schedule: step, masked_covariance: paper}

budgets:
  quick:  # on glyphs, two scripts stand in for the supercategories
    seeds: 1
    fixed: {width: 24, way: 10, shots: 3, queries: 5, localizer_images: 1, train_images: 20000, lr: 5e-3,
            max_image_size: 32, score_draws: 2, score_images: 1500, reports: 3, test_groups: "Greek,Lao"}
  full:
    data: meta-inat
    seeds: 4
    fixed: {way: 20, shots: 5, queries: 15, localizer_images: 5, passes: 50, lr: 1e-3, flip: true,
            logit_scale: 1, learn_scale: false, mask_sharpness: 1, val_fraction: 0.05, test_groups: "Insecta,Arachnida"}

published:
  source: Wertheimer and Hariharan (2019), Table 3
  data: meta-iNat
  results:
    - cell: {learner: softmax_reweighted}
      metrics: {test_top1: 0.0459, test_top1_per_class: 0.0538, test_top5: 0.1595, test_top5_per_class: 0.1657}
    - cell: {learner: transfer}
      metrics: {test_top1: 0.0634, test_top1_per_class: 0.0619, test_top5: 0.1889, test_top5_per_class: 0.1786}
    - cell: {}
      metrics: {test_top1: 0.0533, test_top1_per_class: 0.0631, test_top5: 0.1741, test_top5_per_class: 0.1832}
    - cell: {batch_folding: true}
      metrics: {test_top1: 0.0729, test_top1_per_class: 0.0824, test_top5: 0.2209, test_top5_per_class: 0.2253}
    - cell: {batch_folding: true, localizer: few_shot}
      metrics: {test_top1: 0.1169, test_top1_per_class: 0.1238, test_top5: 0.3064, test_top5_per_class: 0.2986}
    - cell: {batch_folding: true, localizer: unsupervised}
      metrics: {test_top1: 0.1246, test_top1_per_class: 0.1295, test_top5: 0.3228, test_top5_per_class: 0.3118}
    - cell: {batch_folding: true, localizer: unsupervised, covariance_pooling: true}
      metrics: {test_top1: 0.1765, test_top1_per_class: 0.1672, test_top5: 0.4016, test_top5_per_class: 0.3619}
    - cell: {batch_folding: true, localizer: few_shot, covariance_pooling: true}
      metrics: {test_top1: 0.2002, test_top1_per_class: 0.1732, test_top5: 0.4345, test_top5_per_class: 0.3665}
