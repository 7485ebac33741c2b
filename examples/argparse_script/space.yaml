# fewsweep sweep --space examples/argparse_script/space.yaml
command: python fit.py --degree {degree} {standardise?--standardise} --lr {lr} --seed {seed}
metrics: {val_loss: 'val loss: (\S+)', test_loss: 'test loss: (\S+)'}
metric: {select: val_loss, report: test_loss, mode: min, range: [0, null]}
margin: 0.01
factors:
  degree: [3, 7]
  standardise: [false, true]
tune: {trials: 8, params: {lr: {low: 0.01, high: 0.5, log: true}}}
seeds: 5
shared_seeds: true  # this program's seed also draws its data
