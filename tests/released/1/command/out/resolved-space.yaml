format_version: 1
command: python fit.py {wide?--wide} --lr {lr} --seed {seed} --out {folder}
metrics: {val_acc: 'val acc: (\S+)', test_acc: 'test acc: (\S+)'}
revision: 0
metric: {select: val_acc, report: test_acc, mode: max}
factors:
  wide: [false, true]
design: full
tune:
  trials: 3
  params:
    lr:
      low: 0.01
      high: 0.9
      log: false
      points: 5
      when: {}
  sampler: tpe
  startup_trials: 2
  prune: true
  seed: 0
seeds: 3
