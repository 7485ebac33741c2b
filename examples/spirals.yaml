objective: spirals:train
factors:
  optimiser: [sgd, adam]
  batch_norm: [false, true]
tune: {trials: 8, params: {lr: {low: 1e-3, high: 1.0, log: true}}}
seeds: 5
fixed: {epochs: 15}
