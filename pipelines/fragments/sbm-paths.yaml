# The shortest-path task on directed graphs with communities, one a seed. The studies that include
# this share their graphs and models in the store.
include: path-task.yaml

params:
  nodes: 100
  communities: 10
  p_in: 0.3
  p_out: 0.04
  fall: 0.15                          # the least loss of accuracy that counts as a collapse
  max_seeds: 12                       # for a claim that the written ones leave open
  judge: true                         # whether claims get verdicts
  enforce: true                       # whether a changed verdict fails the run

profiles:
  smoke: {nodes: 30, communities: 3, p_out: 0.1, judge: false}
  ci: {max_seeds: null}
  paper: {nodes: 1000, communities: 100, p_in: 0.1, p_out: 0.02, fall: 0.1, enforce: false}    # table 3 has 0.139

stages:
  graph:
    kind: graph.sbm
    matrix: {seed: "${seeds}"}
    with: {nodes: "${nodes}", communities: "${communities}", p_in: "${p_in}", p_out: "${p_out}", seed: "${seed}"}
