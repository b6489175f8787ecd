# Controls that the paper lacks: does the collapse of accuracy survive another way of feeding
# the same model the same paths? Each control changes one thing in the released code's recipe.
study: controls
include: fragments/sbm-paths.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  max_seeds: 36
  unpacked_batch: 100                 # samples, which hold about as many tokens as `batch` blocks

profiles:
  paper: {max_seeds: 12, unpacked_batch: 26000}

stages:
  split:
    matrix:
      control:
        - &released {name: fixed, packing: fixed, loss: all, by: path, batch: "${batch}"}
        - {<<: *released, name: reshuffled, packing: reshuffled}
        - {<<: *released, name: isolated, packing: isolated}
        - {<<: *released, name: unpacked, packing: none, batch: "${unpacked_batch}"}
        - {<<: *released, name: answer-loss, loss: answer}
        - {<<: *released, name: by-pair, by: pair}
    with: {by: "${control.by}"}
  train:
    matrix: {packing: null}
    with: {packing: "${control.packing}", loss: "${control.loss}", batch: "${control.batch}"}

  claims:
    kind: claims
    gather: [control, seed]
    inputs: {halves: score/halves.parquet}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {value: accuracy, measure: drop, held_out: half, at_least: "${fall}"}
        - {id: isolated, statement: Accuracy falls from its peak when attention stays within a sample,
           paper: not tested, where: {control: isolated}, expect: not_reproduced}
        - {id: unpacked, statement: It falls when samples are not packed,
           paper: not tested, where: {control: unpacked}, expect: not_reproduced}
        - {id: answer-loss, statement: It falls under fixed packing with the loss on the answer alone,
           paper: not tested, where: {control: answer-loss}, expect: [not_reproduced, inconclusive], expect_value: [0.102, 0.156]}
        - {id: by-pair, statement: It falls under fixed packing when no test pair occurs in training,
           paper: not tested, where: {control: by-pair}, expect: reproduced}

  report:
    kind: report
    gather: [control, seed]
    inputs: {claims: claims, metrics: score}
    with:
      title: Controls for the collapse
      text: The claims about fixed and reshuffled packing are in path-compression.yaml, whose models these are.
      plots:
        - {id: accuracy, title: Accuracy on held-out paths, x: epoch, y: accuracy, color: control, band: range, y_limits: [0, 1]}
        - {id: false-edges, title: Steps that are not edges, x: epoch, y: false_edge_rate, color: control, band: range, where: {epoch: {at_least: 4}}}
