# A starter study: does a small transformer learn to find paths in a graph?
#
#   waymark run study.yaml                   run it; a second time, nothing runs
#   waymark plan study.yaml --set lr=0.001   see what an edit would rerun, and why
#   waymark kinds                            see what a stage can do
study: starter

params:
  seeds: [0, 1, 2]
  nodes: 30
  epochs: 6
  lr: 0.005

stages:
  graph:
    kind: graph.sbm
    matrix: {seed: "${seeds}"}        # every stage that reads this one runs once a seed
    with: {nodes: "${nodes}", communities: 3, p_in: 0.3, p_out: 0.1, seed: "${seed}"}
  paths:
    kind: paths.shortest
    inputs: {graph: graph}
  split:
    kind: paths.split
    inputs: {paths: paths}
    with: {seed: "${seed}"}
  tokenizer:
    kind: tokenizer.train
    inputs: {corpus: split/train.parquet}
    with: {end: END}
  train:
    kind: model.pretrain
    inputs: {corpus: split/train.parquet, tokenizer: tokenizer}
    with: {width: 48, layers: 2, heads: 3, packing: none, batch: 32, epochs: "${epochs}", lr: "${lr}", seed: "${seed}"}
  generate:
    kind: model.generate
    inputs: {model: train, prompts: split/test.parquet}
    with: {max_new_tokens: 16}
  score:
    kind: paths.score
    inputs: {graph: graph, generations: generate}
  claims:
    kind: claims
    gather: [seed]                    # one job over all seeds
    inputs: {metrics: score}
    with:
      claims:
        - {id: learns, statement: Training raises accuracy on held-out paths, value: accuracy, measure: change, above: 0}
  report:
    kind: report
    gather: [seed]
    inputs: {claims: claims, metrics: score}
    with:
      title: Finding paths
      plots:
        - {id: accuracy, x: epoch, y: accuracy, y_limits: [0, 1]}
