# A transformer learns shortest paths in a graph, and then gets worse as it invents shortcuts.
study: quickstart
params: {nodes: 100, epochs: 40, seed: 0}
profiles:
  smoke: {nodes: 40, epochs: 2}

stages:
  graph:
    kind: graph.sbm
    with: {nodes: "${nodes}", communities: 10, p_in: 0.3, p_out: 0.04, seed: "${seed}"}
  paths:
    kind: paths.shortest
    inputs: {graph: graph}
  split:
    kind: paths.split
    inputs: {paths: paths}
    with: {test: 0.1, train_ratio: 0.3, seed: "${seed}"}
  tokenizer:
    kind: tokenizer.train
    inputs: {corpus: split/train.parquet}
    with: {end: END}
  train:
    kind: model.pretrain
    inputs: {corpus: split/train.parquet, tokenizer: tokenizer}
    with: {width: 96, layers: 4, heads: 3, packing: fixed, lr: 2e-3, epochs: "${epochs}", seed: "${seed}"}
    resources: {threads: 2}
  generate:
    kind: model.generate
    inputs: {model: train, prompts: split/test.parquet}
    with: {max_new_tokens: 24}
    resources: {threads: 2}
  score:
    kind: paths.score
    inputs: {graph: graph, generations: generate}
  report:
    kind: report
    inputs: {metrics: score, training: train/checkpoints.parquet}
    with:
      title: Path compression, on one seed
      text: One seed gives no verdict. pipelines/path-compression.yaml has three, and a control.
      plots:
        - {id: accuracy, title: Accuracy on held-out paths, table: metrics, x: epoch, y: accuracy, y_limits: [0, 1]}
        - {id: false-edges, title: Steps that are not edges, table: metrics, x: epoch, y: false_edge_rate}
        - {id: loss, title: Training loss, table: training, x: epoch, y: loss}
