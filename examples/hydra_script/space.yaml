# fewsweep sweep --space examples/hydra_script/space.yaml
command: python classify.py model.layers={layers} model.activation={activation} seed={seed} hydra.run.dir={folder:json}
files: [conf]
metrics: "{folder}/metrics.jsonl"
metric: {select: val_acc, report: test_acc, range: [0, 1]}
margin: 0.005
factors:
  layers: [[8], [64], [64, 64]]
  activation: [tanh, relu]
seeds: 5
shared_seeds: true  # this program's seed also draws its data
