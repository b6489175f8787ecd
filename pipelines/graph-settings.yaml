# Path compression on six kinds of graph (Dai et al., arXiv 2604.03557, table 3, and figures 3a, 3d
# and 4a): every model peaks and then declines, the more so where communities are many and weak.
study: graph-settings
include: fragments/sbm-sweep.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  settings:                           # table 3's rows, named by their communities
    - &few {name: few, communities: "${k.few}", p_in: "${inside.mid}", p_out: "${between.low}"}
    - {<<: *few, name: few-dense, p_in: "${inside.high}"}
    - &some {<<: *few, name: some, communities: "${k.some}"}
    - {<<: *some, name: some-dense, p_in: "${inside.high}"}
    - &many {<<: *few, name: many, communities: "${k.many}", p_in: "${inside.low}"}
    - {<<: *many, name: many-mixed, p_out: "${between.mid}"}

stages:
  graph:
    matrix: {setting: "${settings}"}
    with: {communities: "${setting.communities}", p_in: "${setting.p_in}", p_out: "${setting.p_out}"}

  # paths -> split -> tokenizer -> train -> generate -> score come from the fragment.

  anatomy:
    kind: paths.anatomy
    inputs: {graph: graph, generations: generate}
  table:
    kind: table.summary
    gather: [packing, seed, setting]
    inputs: {table: score}
    with: {where: {epoch: "${marks}"}, by: [setting, setting.communities, setting.p_in, setting.p_out, epoch], values: [accuracy]}

  # Peaks are chosen on one half of the test paths and measured on the other. A contrast's margin
  # is half of the paper's.
  claims:
    kind: claims
    gather: [packing, seed, setting]
    inputs: {halves: score/halves.parquet}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {value: accuracy, measure: drop, held_out: half}
        - {id: few-dense-peaks, statement: "With few dense communities, accuracy peaks near 1", paper: 0.999,
           where: {setting: few-dense}, measure: max, at_least: 0.95, expect: reproduced}
        - {id: many-peaks, statement: It does so with many weak ones, paper: 0.959, where: {setting: many}, measure: max, at_least: 0.95,
           expect: reproduced}
        - {id: few-holds, statement: "With few communities, accuracy ends within 0.05 of its peak",
           paper: 0.015, where: {setting: few}, at_most: 0.05, expect: reproduced}
        - {id: few-dense-holds, statement: It does so with few dense ones, paper: 0.002, where: {setting: few-dense}, at_most: 0.05,
           expect: reproduced}
        - {id: some-falls, statement: "With more communities, accuracy falls from its peak",
           paper: 0.091, where: {setting: some}, at_least: 0.05, expect: [inconclusive, reproduced], expect_value: [0.03, 0.081]}
        - {id: some-dense-falls, statement: It falls when those are dense, paper: 0.08, where: {setting: some-dense}, at_least: 0.05,
           expect: not_reproduced}
        - {id: many-falls, statement: It falls with many weak communities, paper: 0.108, where: {setting: many}, at_least: 0.05,
           expect: [inconclusive, reproduced], expect_value: [0.024, 0.101]}
        - {id: many-mixed-falls, statement: It falls with more edges between those, paper: 0.139, where: {setting: many-mixed},
           at_least: 0.05, expect: [inconclusive, reproduced], expect_value: [0.028, 0.091]}
        - {id: communities, statement: It falls further with more communities than with few, paper: 0.076, where: {setting: some},
           minus: {where: {setting: few}}, above: 0, margin: 0.038, expect: [reproduced, inconclusive], expect_value: [-0.02, 0.1]}
        - {id: communities-dense, statement: It does so when both are dense, paper: 0.078, where: {setting: some-dense},
           minus: {where: {setting: few-dense}}, above: 0, margin: 0.039,
           expect: [reproduced, inconclusive], expect_value: [-0.02, 0.1]}
        - {id: mixing, statement: It falls further with more edges between communities, paper: 0.031, where: {setting: many-mixed},
           minus: {where: {setting: many}}, above: 0, margin: 0.015,
           expect: [inconclusive, not_reproduced], expect_value: [-0.043, 0.036]}

  report:
    kind: report
    gather: [packing, seed, setting]
    inputs: {claims: claims, metrics: score, anatomy: anatomy, table: table, sizes: split/summary.parquet}
    with:
      title: Path compression on six kinds of graph
      text: >-
        Each model is trained on the same share of its graph's shortest paths, so a graph with more
        paths gives more data and more steps an epoch.
      plots:
        - {id: accuracy, title: Accuracy on held-out paths, table: metrics, x: epoch, y: accuracy, color: setting, band: range, y_limits: [0, 1]}
        - {id: ratio, title: Uncompressed ratio, table: metrics, x: epoch, y: uncompressed_ratio, color: setting, band: range}
        - {id: target-degree, title: Out-degree of the node jumped to, table: anatomy, where: {measure: target_degree}, x: epoch, y: [observed, matched], y_label: z, facet: setting, band: range}
        - {id: source-degree, title: Out-degree of the node jumped from, table: anatomy, where: {measure: source_degree}, x: epoch, y: [observed, matched], y_label: z, facet: setting, band: range}
        - {id: sizes, type: bar, title: Training paths, table: sizes, x: setting, y: train, y_label: paths, band: range}
      tables:
        - {title: "Accuracy by setting, as in table 3", table: table, columns: [setting, setting.communities, setting.p_in, setting.p_out, epoch, mean, sd]}
