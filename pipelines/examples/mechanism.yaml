# Two questions about the quickstart's model. Does dropout cure its collapse? And can the distance
# between two nodes be read from its hidden states before it has written a step?
study: mechanism
params: {nodes: 100, paths: 20000, epochs: 30, keep: [0, 2, 4, 6, 8, 10, 14, 18, 24], seeds: [0, 1, 2, 3], judge: true}
profiles:
  smoke: {nodes: 40, paths: 600, epochs: 2, keep: [0], seeds: [0], judge: false}
replicates: {axis: seed, at_most: 8}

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
    matrix: {dropout: [0, 0.1]}
    inputs: {corpus: split/train.parquet, tokenizer: tokenizer}
    with: {width: 64, layers: 2, heads: 2, batch: 4, lr: 3e-3, dropout: "${dropout}", epochs: "${epochs}", keep: "${keep}", seed: "${seed}"}
  generate: {kind: model.generate, inputs: {model: train, prompts: split/test.parquet}, with: {max_new_tokens: 24}}
  score: {kind: paths.score, inputs: {graph: graph, generations: generate}, with: {halves: true}}

  # The state at the prompt's last word, PATH. Paths that share a prompt stay in one fold.
  states:
    kind: model.activations
    inputs: {model: train, prompts: split/train.parquet}
    with: {layers: [1, 2], positions: [-1], epochs: [0, "${epochs}"]}
  probe: {kind: activations.probe, inputs: {activations: states}, with: {label: hops, group: prompt, seed: "${seed}"}}

  claims:
    kind: claims
    gather: [dropout, seed]
    inputs: {halves: score/halves.parquet, probes: probe}
    with:
      judge: ${judge}
      claims:
        - {id: cures, statement: "With dropout, accuracy holds at its peak",
           table: halves, where: {dropout: 0.1}, value: accuracy, measure: drop, held_out: half, at_most: 0.05}
        - {id: softens, statement: "With dropout, accuracy falls less than without",
           table: halves, where: {dropout: 0.1}, value: accuracy, measure: drop, held_out: half,
           minus: {where: {dropout: 0}}, below: 0, margin: 0.05}
        - {id: readable, statement: "A linear probe reads the distance, far better than it reads shuffled distances",
           table: probes, where: {dropout: 0, layer: 2}, value: selectivity, measure: last, at_least: 0.25}
        - {id: learnt, statement: "The probe reads it better after training than before",
           table: probes, where: {dropout: 0, layer: 2}, value: score, measure: change, at_least: 0.1}
  report:
    kind: report
    gather: [dropout, seed]
    inputs: {claims: claims, metrics: score, probes: probe}
    with:
      title: Dropout, and distances in the hidden states
      plots:
        - {id: accuracy, title: Accuracy on held-out paths, table: metrics, x: epoch, y: accuracy, color: dropout, band: range, y_limits: [0, 1]}
        - {id: probe, title: R² of the probe for distance, table: probes, where: {dropout: 0}, x: epoch, y: score, color: layer, band: range}
