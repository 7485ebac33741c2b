command: python fit.py {wide?--wide} --lr {lr} --seed {seed} --out {folder}
metrics: {val_acc: 'val acc: (\S+)', test_acc: 'test acc: (\S+)'}
metric: {select: val_acc, report: test_acc}
factors:
  wide: [false, true]
tune: {trials: 3, startup_trials: 2, prune: true, params: {lr: {low: 0.01, high: 0.9}}}
seeds: 3
