# Depth and architecture (Dai et al., arXiv 2604.03557, section 5.2, figure 5): neither more layers
# nor another family of decoder stops the uncompressed ratio from falling. The paper compares
# LLaMA-2, Qwen2 and Mixtral here, and uses Qwen3 for its stories.
study: architectures
include: fragments/small-sbm-paths.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  max_seeds: 24
  shallow: 2
  deep: 6
  other_depths:                       # of LLaMA, besides `model.layers`
    - {name: llama-4, architecture: llama, layers: 4}
    - {name: llama-6, architecture: llama, layers: 6}
  # Before a model has learnt to walk, it takes a true step or two and stops, for a ratio near 1.
  since: 7                            # the first epoch that the claims read

profiles:
  smoke:
    seeds: [0]
    shallow: 1
    deep: 3
    other_depths: [{name: llama-2, architecture: llama, layers: 2}, {name: llama-3, architecture: llama, layers: 3}]
    since: 1
  paper:                              # its text names no depth but 6
    deep: 12
    other_depths: [{name: llama-2, architecture: llama, layers: 2}, {name: llama-12, architecture: llama, layers: 12}]
    since: 1

stages:
  train:
    matrix:
      decoder:
        - &llama {name: llama, architecture: llama, layers: "${model.layers}"}
        - {<<: *llama, name: qwen2, architecture: qwen2}
        - {<<: *llama, name: qwen3, architecture: qwen3}
        - {<<: *llama, name: mixtral, architecture: mixtral}    # 8 experts, of which a token uses 2
        - ${other_depths.0}
        - ${other_depths.1}
    with: {architecture: "${decoder.architecture}", layers: "${decoder.layers}"}

  # Peaks are chosen on one half of the test paths and measured on the other. The margins are the
  # least falls that these studies count, 0.02 of the ratio and 0.05 of accuracy, and the paper's
  # one epoch.
  claims:
    kind: claims
    gather: [decoder, packing, seed]
    inputs: {metrics: score, halves: score/halves.parquet}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {table: halves, where: {epoch: {at_least: "${since}"}}, value: uncompressed_ratio, measure: drop,
                     held_out: half, at_least: 0.02, expect: [reproduced, inconclusive]}
        - {id: llama, statement: LLaMA's uncompressed ratio falls from its peak, paper: declines, where: {decoder: llama},
           expect_value: [0.013, 0.07]}
        - {id: qwen2, statement: So does Qwen2's, paper: declines, where: {decoder: qwen2}, expect_value: [0.013, 0.065]}
        - {id: qwen3, statement: So does Qwen3's, paper: not tested, where: {decoder: qwen3}, expect_value: [0.016, 0.082]}
        - {id: mixtral, statement: So does Mixtral's, paper: declines, where: {decoder: mixtral}, expect_value: [0, 0.12]}
        - {id: deep, statement: So does that of the deepest LLaMA,
           paper: declines, where: {decoder.architecture: llama, decoder.layers: "${deep}"}, expect: reproduced}
        - defaults: {table: metrics, where: {epoch: {at_least: "${since}"}}, value: uncompressed_ratio,
                     minus: {where: {decoder.layers: "${shallow}"}}}
        - {id: shallow-mitigates, statement: The deepest LLaMA ends at a lower ratio than the shallowest,
           paper: shallower layers mitigate, where: {decoder.architecture: llama, decoder.layers: "${deep}"}, measure: last,
           below: 0, margin: 0.02, expect: [not_reproduced, inconclusive], expect_value: [-0.025, 0.011]}
        - {id: shallow-accuracy, statement: Its accuracy falls further from its peak, paper: not tested, table: halves,
           where: {decoder.architecture: llama, decoder.layers: "${deep}"}, value: accuracy, measure: drop, held_out: half,
           above: 0, margin: 0.05, expect: reproduced}
        - {id: mixtral-peaks-first, statement: Mixtral's ratio peaks at an earlier epoch than LLaMA's, paper: one epoch earlier,
           where: {decoder: mixtral}, measure: peak_at, minus: {where: {decoder: llama}}, below: 0, margin: 1,
           expect: inconclusive, expect_value: [-5.5, 3]}

  report:
    kind: report
    gather: [decoder, packing, seed]
    inputs: {claims: claims, metrics: score}
    with:
      title: Depth and architecture
      text: >-
        The uncompressed ratio is the steps of a path over the sum of their true distances. The
        length ratio, the paper's other possible meaning, is its steps over the shortest length.
      plots:
        - &depth {id: depth, title: Uncompressed ratio by depth, where: {decoder.architecture: llama}, x: epoch, y: uncompressed_ratio, color: decoder.layers, band: range}
        - &family {id: family, title: Uncompressed ratio by architecture, where: {decoder.layers: "${model.layers}"}, x: epoch, y: uncompressed_ratio, color: decoder.architecture, band: range}
        - {<<: *depth, id: depth-accuracy, title: Accuracy by depth, y: accuracy, y_limits: [0, 1]}
        - {<<: *family, id: family-accuracy, title: Accuracy by architecture, y: accuracy, y_limits: [0, 1]}
        - {<<: *depth, id: depth-length, title: Length ratio by depth, y: length_ratio}
        - {<<: *family, id: family-length, title: Length ratio by architecture, y: length_ratio}
      tables:
        - {title: The last epoch, where: {epoch: "${epochs}"}, columns: [decoder, seed, accuracy, false_edge_rate, uncompressed_ratio, length_ratio]}
