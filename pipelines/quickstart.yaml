# A transformer learns shortest paths and then gets worse, unless its samples are packed anew.
study: quickstart
params: {nodes: 100, paths: 20000, epochs: 30, seeds: [0, 1, 2, 3], judge: true}
profiles:
  smoke: {nodes: 40, paths: 300, epochs: 4, seeds: [0], judge: false}
replicates: {axis: seed, at_most: 8}    # more seeds only for a claim that four leave open

stages:
  graph:
    kind: graph.sbm
    matrix: {seed: "${seeds}"}
    with: {nodes: "${nodes}", communities: 3, p_in: 0.17, p_out: 0.012, seed: "${seed}"}
  paths: {kind: paths.shortest, inputs: {graph: graph}, with: {sample: "${paths}", seed: "${seed}"}}
  split:
    kind: paths.split
    inputs: {paths: paths}
    with: {test: 0.1, train_ratio: 0.45, max_test: 500, seed: "${seed}"}
  tokenizer: {kind: tokenizer.train, inputs: {corpus: split/train.parquet}, with: {end: END}}
  train:
    kind: model.pretrain
    matrix: {packing: [fixed, reshuffled]}
    inputs: {corpus: split/train.parquet, tokenizer: tokenizer}
    with: {width: 64, layers: 2, heads: 2, batch: 4, lr: 3e-3, keep: 2, packing: "${packing}", epochs: "${epochs}", seed: "${seed}"}
  generate: {kind: model.generate, inputs: {model: train, prompts: split/test.parquet}, with: {max_new_tokens: 24}}
  score: {kind: paths.score, inputs: {graph: graph, generations: generate}, with: {halves: true}}
  claims:
    kind: claims
    gather: [packing, seed]
    inputs: {halves: score/halves.parquet}
    with:
      judge: ${judge}
      claims:                           # the peak is chosen on one half of the test paths and measured on the other
        - {id: collapses, statement: "Under fixed packing, accuracy falls from its peak",
           where: {packing: fixed}, value: accuracy, measure: drop, held_out: half, at_least: 0.1}
        - {id: holds, statement: "When the samples are reshuffled each epoch, it holds",
           where: {packing: reshuffled}, value: accuracy, measure: drop, held_out: half, at_most: 0.05}
  report:
    kind: report
    gather: [packing, seed]
    inputs: {claims: claims, metrics: score}
    with:
      title: The collapse of accuracy
      plots:
        - {id: accuracy, title: Accuracy on held-out paths, x: epoch, y: accuracy, color: packing, band: range, y_limits: [0, 1]}
