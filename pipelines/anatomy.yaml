# The anatomy of path compression (Dai et al., arXiv 2604.03557, sections 3.2, 5, 6.3 and appendix
# B): what the false edges look like, each measure beside its chance level. The graphs and models
# are those of path-compression.yaml under fixed packing, so either study reuses the other's.
study: anatomy
include: fragments/sbm-paths.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  max_seeds: 36
  probed: [7, 20, 40]                 # the epochs whose next-node distribution is sampled
  per_node: 32
  since: 7                            # trends start here, where the paper's accuracy peaks

profiles:
  smoke: {probed: [1, 2], per_node: 4, since: 1}
  paper: {max_seeds: 12, probed: [1, 7, 49]}

stages:
  # graph -> paths -> split -> tokenizer -> train -> generate -> score come from the fragment.

  anatomy:
    kind: paths.anatomy
    inputs: {graph: graph, generations: generate}
  bias:
    kind: paths.bias
    inputs: {graph: graph, scores: score/scores.parquet, train: split/train.parquet}
  layout:
    kind: graph.layout
    inputs: {graph: graph, overlay: score/false_edges.parquet}

  prefixes:
    kind: paths.prefixes
    inputs: {paths: split/test.parquet}
    with: {per_node: "${per_node}", seed: "${seed}"}
  draws:
    kind: model.generate
    resources: {threads: "${resources.threads}", memory: "${resources.memory}", time: "${resources.time}", gpus: "${resources.gpus}"}
    inputs: {model: train, prompts: prefixes}
    with: {epochs: "${probed}", max_new_tokens: 1, temperature: 1, samples: 3, seed: "${seed}", device: "${device}"}
  mixture:
    kind: paths.mixture
    inputs: {graph: graph, draws: draws, false_edges: score/false_edges.parquet}

  bounds:
    kind: graph.bounds
    inputs: {graph: graph}
  small:                              # small enough to list every subgraph
    kind: graph.erdos_renyi
    matrix: {seed: "${seeds}"}
    with: {nodes: 6, p: 0.4, seed: "${seed}"}
  small_bounds:
    kind: graph.bounds
    inputs: {graph: small}

  # A margin is 0.05 of a share, of accuracy or of an AUC. The z-scores have none, as the paper's own effects are as small.
  claims:
    kind: claims
    gather: [packing, seed]
    inputs: {anatomy: anatomy, bias: bias, mixture: mixture, bounds: bounds, small: small_bounds}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {table: anatomy, value: over_chance, measure: last, margin: 0.05, expect: [not_reproduced, inconclusive]}
        - {id: three-hops, statement: More false edges span three hops than two, paper: three is the most frequent,
           where: {measure: hops_3}, value: observed, minus: {where: {measure: hops_2}}, above: 0, expect: reproduced}
        - {id: three-hops-chance, statement: False edges span three hops more often than random non-edges do,
           paper: no chance level given, where: {measure: hops_3}, above: 0, expect_value: [-0.11, 0.01]}
        # The three trends start at `since`, as a model may make no false edge before it has learnt
        # to walk. That start was chosen after a first run.
        - {id: three-hops-grow, statement: The share that span three hops grows with training, paper: grows,
           where: {measure: hops_3, epoch: {at_least: "${since}"}}, value: observed, measure: change, above: 0, expect_value: [-0.1, 0.02]}
        - {id: target-degree, statement: False edges end at nodes of higher out-degree than chance, paper: z = 0.025,
           where: {measure: target_degree}, above: 0, margin: null, expect: [reproduced, inconclusive], expect_value: [-0.03, 0.19]}
        - {id: target-degree-rises, statement: The out-degree of the node jumped to rises with training, paper: -0.06 to 0.025,
           where: {measure: target_degree, epoch: {at_least: "${since}"}}, value: observed, measure: change, above: 0, margin: null,
           expect: reproduced}
        - {id: source-degree-falls, statement: The out-degree of the node jumped from falls with training, paper: 0.35 to 0.25,
           where: {measure: source_degree, epoch: {at_least: "${since}"}}, value: observed, measure: change, below: 0, margin: null,
           expect: [reproduced, inconclusive], expect_value: [-0.73, 0]}
        - {id: crosses, statement: False edges cross communities more often than chance, paper: more frequent across communities,
           where: {measure: crosses}, above: 0, expect: not_reproduced}
        - {id: bypasses, statement: False edges bypass a bridge more often than chance, paper: argued,
           where: {measure: bypasses_bridge}, above: 0, expect: not_reproduced}
        - {id: reversed-edges, statement: False edges are true edges turned round more often than chance,
           paper: argued, where: {measure: reversed}, above: 0, expect_value: [-0.016, 0.051]}
        - {id: degree-bias, statement: Queries that end at a node of low in-degree fail more often than like queries, paper: argued,
           table: bias, where: {group: low_degree_target}, below: 0, expect_value: [-0.006, 0.055]}
        - {id: degree-bias-source, statement: Queries that start at a node of low out-degree fail more often than like queries,
           paper: argued, table: bias, where: {group: low_degree_source}, below: 0, expect: not_reproduced}
        - defaults: {table: mixture, measure: last, expect: not_reproduced}
        - {id: multi-hop, statement: Higher powers of the walk hold at least 1% of the next-node distribution,
           paper: assumed, value: multi_hop, at_least: 0.01, expect: reproduced}
        - {id: condition, statement: Most false edges meet the shortcut condition,
           paper: offered as the mechanism, value: recall, above: 0.5}
        - {id: condition-ranks, statement: The condition's margin ranks false edges better than distance alone, paper: not tested,
           value: auc, minus: {value: auc_distance}, above: 0, margin: 0.05}
        - defaults: {table: bounds, value: exceeded, at_most: 0, expect: reproduced}
        - {id: layer-bound, statement: No pair has more shortest paths than the product of its layers' sizes,
           paper: derived, where: {bound: layers}}
        - {id: density-bound, statement: No pair has more shortest paths than the bound with the layers' densities,
           paper: derived, where: {bound: density}}
        - {id: query-bound, statement: A graph gives no more in-context queries than it has subgraphs,
           paper: derived, table: small, where: {bound: queries}, expect: not_reproduced}

  report:
    kind: report
    gather: [packing, seed]
    inputs: {claims: claims, anatomy: anatomy, bias: bias, layout: layout, mixture: mixture, bounds: bounds, small: small_bounds}
    with:
      title: The anatomy of path compression
      text: >-
        A false edge is a step that the model takes and the graph lacks. Chance is the same measure
        on a random non-edge. Matched keeps the node that the step leaves and draws the other anew.
      plots:
        - {id: shortcuts, type: network, title: The most frequent false edges at the last epoch, table: layout, where: {seed: 0}, x: x, y: y, ends: [x_end, y_end], color: community, highlight: count, caption: "Grey lines are true edges, and arrows are false ones."}
        - {id: hops, type: bar, title: False edges by true distance, table: anatomy, where: {epoch: "${epochs}", measure: [repeat, hops_2, hops_3, hops_4, hops_5, other]}, x: measure, y: [observed, chance, matched], y_label: share, band: range}
        - {id: three-hops, title: Share of false edges that span three hops, table: anatomy, where: {measure: hops_3}, x: epoch, y: [observed, chance, matched], y_label: share, band: range}
        - {id: target-degree, title: Out-degree of the node jumped to, table: anatomy, where: {measure: target_degree}, x: epoch, y: [observed, chance, matched], y_label: z, band: range}
        - {id: source-degree, title: Out-degree of the node jumped from, table: anatomy, where: {measure: source_degree}, x: epoch, y: [observed, chance, matched], y_label: z, band: range, caption: Matched is the mean over all steps.}
        - {id: crosses, title: Share of false edges that cross communities, table: anatomy, where: {measure: crosses}, x: epoch, y: [observed, chance, matched], y_label: share, band: range}
        - {id: bypasses, title: Share that bypass a bridge, table: anatomy, where: {measure: bypasses_bridge}, x: epoch, y: [observed, chance, matched], y_label: share, band: range}
        - {id: ratio, title: Uncompressed ratio, table: anatomy, where: {measure: uncompressed_ratio}, x: epoch, y: [observed, chance, matched], y_label: ratio, band: range}
        - {id: bias, type: bar, title: Accuracy above that of like queries, table: bias, where: {epoch: "${epochs}"}, x: group, y: over_chance, band: range}
        - {id: condition, type: bar, title: Ranking the false edges, table: mixture, x: epoch, y: [auc, auc_distance, auc_degree], y_label: AUC, y_lines: 0.5, band: range}
      tables:
        - {title: The fitted mixture, table: mixture, columns: [seed, epoch, one_hop, multi_hop, uniform, loss, loss_one_hop, made, predicted, max_margin]}
        - {title: Bounds on shortest paths, table: bounds, where: {cases: {above: 0}}}
        - {title: Bounds on subgraphs of six nodes, table: small, where: {bound: [subgraphs, queries]}}
