# sbm-paths.yaml on smaller graphs and models, for the studies that train dozens of them. Its
# `paper` profile is the same.
include: sbm-paths.yaml

params:
  nodes: 40
  communities: 10
  p_in: 0.1
  p_out: 0.12
  train_ratio: 1
  max_test: 300
  model: {width: 64, layers: 2, heads: 2, kv_heads: null, head_size: null}
  batch: 4
  lr: 3e-3
  epochs: 30
  keep: [1, 4, 7, 10, 13, 16, 20, 25]

profiles:
  smoke: {train_ratio: 0.1}
  paper: {keep: 1}
