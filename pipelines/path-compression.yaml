# Path compression (Dai et al., arXiv 2604.03557, section 5): a transformer that learns shortest
# paths gets worse with more training, which the paper puts down to shortcuts. The released code cuts
# the corpus into blocks once; the control cuts it anew each epoch.
study: path-compression
include: fragments/sbm-paths.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  packings: [fixed, reshuffled]
  # Before a model has learnt to walk, it takes a true step or two and stops, for a ratio near 1.
  since: 7                            # the first epoch at which the ratio can peak

profiles:
  smoke: {since: 1}
  paper: {since: 1}

stages:
  # graph -> paths -> split -> tokenizer -> train -> generate -> score come from the fragment.

  headline:
    kind: claims
    gather: [packing, seed]
    inputs: {halves: score/halves.parquet}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {value: accuracy, measure: drop, held_out: half, at_least: "${fall}"}
        - {id: collapses, statement: "With more training, accuracy falls from its peak", paper: up to 0.139, where: {packing: fixed},
           expect: reproduced}
        - {id: any-packing, statement: It falls as much when the blocks are cut anew each epoch,
           paper: not tested, where: {packing: reshuffled}, expect: not_reproduced}

  # Any false edge lowers the uncompressed ratio, so its fall does not show compression. That takes
  # false edges which are shorter than a jump from the same node to one drawn at random.
  anatomy:
    kind: paths.anatomy
    inputs: {graph: graph, generations: generate}
  claims:
    kind: claims
    gather: [packing, seed]
    inputs: {halves: score/halves.parquet, anatomy: anatomy}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {table: halves, where: {packing: fixed}, held_out: half}
        - {id: learns, statement: The model first learns to find paths almost perfectly,
           paper: 0.959 to 0.999, value: accuracy, measure: max, at_least: 0.95, expect: not_reproduced}
        - {id: ratio-falls, statement: The uncompressed ratio falls from its peak, paper: falls,
           where: {epoch: {at_least: "${since}"}}, value: uncompressed_ratio, measure: drop, at_least: 0.05, expect: reproduced}
        - defaults: {table: anatomy, where: {packing: fixed}, value: over_matched, measure: last, above: 0, paper: no chance level given}
        - {id: compresses, statement: "False edges are shortcuts, so the ratio ends above that of random jumps",
           where: {measure: uncompressed_ratio}, margin: 0.02, expect: not_reproduced}
        - {id: skips-one, statement: False edges skip just one node more often than random jumps do, where: {measure: hops_2}, margin: 0.05,
           expect: [reproduced, inconclusive], expect_value: [-0.02, 0.11]}

  losses:
    kind: table.summary
    gather: [packing, seed]
    inputs: {table: train/checkpoints.parquet}
    with: {by: [packing, epoch], values: [loss]}

  report:
    kind: report
    gather: [packing, seed]
    inputs: {claims_1: headline, claims_2: claims, metrics: score, anatomy: anatomy, losses: losses}
    with:
      title: The collapse of accuracy, and path compression
      text: >-
        A transformer is trained on shortest paths and asked for held-out ones after each epoch.
        Under fixed packing it sees the same blocks of joined samples in every epoch. Under
        reshuffled packing, the control, it sees the same samples joined in a new order.
      plots:
        - {id: accuracy, title: Accuracy on held-out paths, table: metrics, x: epoch, y: accuracy, color: packing, band: range, y_limits: [0, 1]}
        - {id: ratio, title: Uncompressed ratio, table: anatomy, where: {measure: uncompressed_ratio}, x: epoch, y: [observed, matched], y_label: ratio, facet: packing, band: range, caption: Matched is the ratio if each false edge ended at a node drawn at random.}
        - {id: pairs, title: "Pairs seen and unseen in training, under fixed packing", table: metrics, x: epoch, y: [accuracy_seen, accuracy_unseen], where: {packing: fixed}, band: range, y_limits: [0, 1]}
        - {id: loss, title: Training loss, table: losses, x: epoch, y: mean, y_label: nats a token, color: packing, bounds: [min, max]}
      tables:
        - title: The last epoch
          table: metrics
          where: {epoch: "${epochs}"}
          columns: [packing, seed, accuracy, accuracy_seen, accuracy_unseen, false_edge_rate, uncompressed_ratio]
