# Graph property effects (Dai et al., arXiv 2604.03557, appendix E, figures 10 to 12): accuracy over
# a grid of block models. The paper's text names only the values of p_out, so the other two axes
# take those of its table 3. Its k-ratio is the communities over the nodes.
study: graph-grid
include: fragments/sbm-sweep.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  max_seeds: 6                        # a seed takes eight models
  grid:                               # its corners
    communities: ["${k.few}", "${k.many}"]
    p_in: ["${inside.low}", "${inside.high}"]
    p_out: ["${between.low}", "${between.high}"]

profiles:
  paper:
    grid:
      communities: ["${k.few}", "${k.some}", "${k.many}"]
      p_in: ["${inside.low}", "${inside.mid}", "${inside.high}"]
      p_out: ["${between.low}", "${between.mid}", "${between.high}"]

stages:
  graph:
    matrix: {communities: "${grid.communities}", p_in: "${grid.p_in}", p_out: "${grid.p_out}"}

  # paths -> split -> tokenizer -> train -> generate -> score come from the fragment.

  by_communities: &mean               # each seed's curves, averaged over the other two axes
    kind: table.summary
    gather: &axes [communities, p_in, p_out, packing, seed]
    inputs: {table: score/halves.parquet}
    with: {by: [communities, seed, half, epoch], values: [accuracy]}
  by_p_in: {<<: *mean, with: {by: [p_in, seed, half, epoch], values: [accuracy]}}
  by_p_out: {<<: *mean, with: {by: [p_out, seed, half, epoch], values: [accuracy]}}
  overall: {<<: *mean, with: {by: [seed, half, epoch], values: [accuracy]}}
  peaks: {<<: *mean, inputs: {table: score}, with: {by: [communities, p_in, p_out, seed], values: [accuracy]}}

  # Peaks are chosen on one half of the test paths and measured on the other. The paper gives curves
  # and no figures, so the margin is about half of the contrasts of its table 3.
  claims:
    kind: claims
    inputs: {communities: by_communities, p_in: by_p_in, p_out: by_p_out, overall: overall}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - {id: longer-training, statement: "Over the whole grid, accuracy ends below its peak", paper: degrades, table: overall,
           value: mean, measure: drop, held_out: half, at_least: 0.05, expect: not_reproduced}
        - defaults: {value: mean, measure: drop, held_out: half, below: 0, margin: 0.02, paper: more stable}
        - {id: communities-stable, statement: Accuracy falls less from its peak with few communities than with many,
           <<: &communities {table: communities, where: {communities: "${k.few}"}, minus: {where: {communities: "${k.many}"}}},
           expect: [inconclusive, reproduced], expect_value: [-0.052, 0.019]}
        - {id: p-in-stable, statement: It falls less at the highest p_in than at the lowest,
           <<: &p_in {table: p_in, where: {p_in: "${inside.high}"}, minus: {where: {p_in: "${inside.low}"}}},
           expect: [not_reproduced, inconclusive], expect_value: [-0.024, 0.006]}
        - {id: p-out-stable, statement: It falls less at the lowest p_out than at the highest,
           <<: &p_out {table: p_out, where: {p_out: "${between.low}"}, minus: {where: {p_out: "${between.high}"}}},
           expect: not_reproduced}
        - defaults: {where: {epoch: "${epochs}"}, value: mean, measure: mean, along: half, above: 0, margin: 0.02, paper: less prone}
        - {id: communities-accurate, statement: It ends higher with few communities, <<: *communities,
           expect: [inconclusive, reproduced], expect_value: [-0.021, 0.042]}
        - {id: p-in-accurate, statement: It ends higher at the highest p_in, <<: *p_in, expect: not_reproduced}
        - {id: p-out-accurate, statement: It ends higher at the lowest p_out, <<: *p_out,
           expect: [not_reproduced, inconclusive], expect_value: [-0.044, 0.007]}

  report:
    kind: report
    gather: *axes
    inputs: {claims: claims, metrics: score, peaks: peaks, sizes: split/summary.parquet}
    with:
      title: Graph properties and path compression
      text: >-
        Each model is trained on the same share of its graph's shortest paths, so the graph sets the
        amount of data as well as its structure. The claims average over the other two axes.
      plots:
        - {id: last, type: heatmap, title: Accuracy at the last epoch, table: metrics, where: {epoch: "${epochs}"}, x: communities, y: p_in, color: accuracy, facet: p_out, color_limits: [0, 1]}
        - {id: peak, type: heatmap, title: Accuracy at its peak, table: peaks, x: communities, y: p_in, color: max, facet: p_out, color_limits: [0, 1]}
        - {id: ratio, type: heatmap, title: Uncompressed ratio at the last epoch, table: metrics, where: {epoch: "${epochs}"}, x: communities, y: p_in, color: uncompressed_ratio, facet: p_out}
        - {id: sizes, type: heatmap, title: Training paths, table: sizes, x: communities, y: p_in, color: train, facet: p_out}
        - {id: curves, title: Accuracy over training, table: metrics, x: epoch, y: accuracy, color: communities, facet: [p_in, p_out], band: range, y_limits: [0, 1]}
