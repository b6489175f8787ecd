# Path reuse (Dai et al., arXiv 2604.03557, section 4 and appendix A): asked for a path within a
# listed subgraph, a transformer answers from the whole graph that it has memorised, early in
# training or for good if its data are few.
study: path-reuse
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  seeds: [0, 1, 2]
  max_seeds: 36
  max_nodes: 6
  sample: 10000                       # subgraphs, so that each seed's graph gives as much data
  large: {name: large, share: 0.2, epochs: 12, keep: 1}
  tiny: {name: tiny, share: 0.01, epochs: 60, keep: 4}
  max_test: 500
  model: {width: 64, layers: 3, heads: 4, kv_heads: null, head_size: null}
  packing: fixed                      # of the models that the paper's claims are tested on
  packings: "${['fixed', 'reshuffled'] + ([] if packing in ['fixed', 'reshuffled'] else [packing])}"    # with the control
  loss: all
  batch: 8                            # blocks of 128 tokens
  lr: 2e-3
  device: cpu
  resources: {threads: null, memory: null, time: null, gpus: null}    # of each job that runs a model
  precision: f32
  judge: true                         # whether claims get verdicts
  enforce: true                       # whether a changed verdict fails the run

profiles:
  smoke:
    seeds: [0, 1]
    sample: 100
    large: {name: large, share: 0.2, epochs: 2, keep: 1}
    tiny: {name: tiny, share: 0.05, epochs: 2, keep: 1}
    max_test: 20
    model: {width: 16, layers: 1, heads: 2, kv_heads: null, head_size: null}
    judge: false
  ci: {max_seeds: null}
  paper:                              # its text gives no number of epochs: these are untried
    max_seeds: 6
    max_nodes: 8
    sample: null                      # all of them
    large: {name: large, share: 0.2, epochs: 49, keep: 1}
    tiny: {name: tiny, share: 0.001, epochs: 5000, keep: 100}
    max_test: 20000
    model: {width: 512, layers: 6, heads: 16, kv_heads: 8, head_size: 64}
    batch: 2048
    lr: 5e-4
    device: cuda
    resources: {threads: 8, memory: 32GB, time: 24h, gpus: 1}
    precision: bf16
    enforce: false

stages:
  graph:
    kind: graph.erdos_renyi
    matrix: {seed: "${seeds}"}
    with: {nodes: 10, p: 0.4, seed: "${seed}"}
  subgraphs:                          # the edges among a few nodes, less up to 3
    kind: graph.subgraphs
    inputs: {graph: graph}
    with: {min_nodes: 4, max_nodes: "${max_nodes}", max_removed: 3, sample: "${sample}", seed: "${seed}"}
  samples:                            # 0 1 | 1 3 | 2 3 S 0 E 3 PATH 0 1 3 END
    kind: paths.contexts
    matrix: {ratio: ["${large}", "${tiny}"]}
    inputs: {graph: graph, subgraphs: subgraphs}
    with: {test: 0.1, train_ratio: "${ratio.share}", max_test: "${max_test}", seed: "${seed}"}
  tokenizer:
    kind: tokenizer.train
    inputs: {corpus: samples/train.parquet}
    with: {end: END}
  train:
    kind: model.pretrain
    resources: &model_job {threads: "${resources.threads}", memory: "${resources.memory}", time: "${resources.time}", gpus: "${resources.gpus}"}
    matrix: {packing: "${packings}"}
    inputs: {corpus: samples/train.parquet, tokenizer: tokenizer, validation: samples/test.parquet}
    with:
      width: ${model.width}
      layers: ${model.layers}
      heads: ${model.heads}
      kv_heads: ${model.kv_heads}
      head_size: ${model.head_size}
      packing: ${packing}
      loss: ${loss}
      batch: ${batch}
      lr: ${lr}
      epochs: ${ratio.epochs}
      keep: ${ratio.keep}
      device: ${device}
      precision: ${precision}
      seed: ${seed}
  in_context:                         # greedy, from every checkpoint, on held-out subgraphs
    kind: model.generate
    resources: *model_job
    inputs: {model: train, prompts: samples/test.parquet}
    with: {max_new_tokens: 12, device: "${device}"}
  no_context:                         # every reachable pair, with no edges listed
    kind: model.generate
    resources: *model_job
    inputs: {model: train, prompts: samples/pairs.parquet}
    with: {max_new_tokens: 12, device: "${device}"}
  score:
    kind: paths.reuse
    inputs: {graph: graph, generations: in_context, global: no_context}

  # The same on two halves of the prompts, to choose a peak on one and measure it on the other.
  half:
    kind: table.sql
    matrix: {half: [0, 1]}
    inputs: {answers: in_context}
    with: {query: "from answers where md5_number(prompt) % 2 = $half order by all", params: {half: "${half}"}}
  halves:
    kind: paths.reuse
    inputs: {graph: graph, generations: half}

  headline:
    kind: claims
    matrix: {ratio: ["${large}"], packing: ["${packing}"]}
    gather: [half, seed]
    inputs: {halves: halves}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - {id: reuse-early, statement: "At its peak, reuse makes up at least a tenth of the answers",
           paper: often, value: reuse, measure: max, held_out: half, at_least: 0.1,
           expect: [reproduced, inconclusive], expect_value: [0.05, 0.39]}
  claims:
    kind: claims
    gather: [half, packing, ratio, seed]
    inputs: {metrics: score, halves: halves, losses: train/checkpoints.parquet}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {table: metrics, where: {ratio: large, packing: "${packing}"}, expect: reproduced}
        - {id: learns, statement: "With much data, the model learns to find paths within the context",
           paper: eventually learns, value: local, measure: last, at_least: 0.9,
           expect: [not_reproduced, inconclusive], expect_value: [0.82, 0.92]}
        - {id: exist-first, statement: Exist accuracy reaches 0.8 at an earlier epoch than Local does, paper: earlier, value: exist,
           measure: rises_to, level: 0.8, minus: {value: local}, below: 0}
        - {id: global-first, statement: "At the first checkpoint, Global accuracy is above Local", paper: earlier, value: global,
           measure: first, minus: {value: local}, above: 0}
        - {id: reuse-fades, statement: "With much data, reuse falls from its peak", paper: falls, table: halves, value: reuse,
           measure: drop, held_out: half, at_least: 0.05, expect: [reproduced, inconclusive], expect_value: [0.04, 0.15]}
        - defaults: {table: metrics, where: {ratio: tiny, packing: "${packing}"}, measure: last, expect: reproduced}
        - {id: reuse-persists, statement: "With little data, reuse still makes up a tenth of the answers at the end",
           paper: persists, value: reuse, at_least: 0.1}
        - {id: reuse-by-ratio, statement: Reuse ends higher with little data than with much,
           paper: higher, value: reuse, minus: {where: {ratio: large}}, above: 0}
        - {id: exist-high, statement: "With little data, Exist accuracy ends high", paper: remains high, value: exist, at_least: 0.8,
           expect: [reproduced, inconclusive], expect_value: [0.79, 0.91]}
        - {id: global-high, statement: So does Global accuracy, paper: remains high, value: global, at_least: 0.8, expect: not_reproduced}
        - {id: exist-declines, statement: "With little data, Exist accuracy falls from its peak", paper: gradually declines,
           table: halves, value: exist, measure: drop, held_out: half, at_least: 0.02}
        - {id: global-unstable, statement: So does Global accuracy, paper: not stable, value: global, measure: drop, at_least: 0.05,
           expect: [reproduced, inconclusive], expect_value: [0.01, 0.37]}
        - {id: loss-falls, statement: "With little data, the validation loss ends within 0.02 nats of its lowest",
           paper: continues to decrease, table: losses, value: validation_loss, minus: {measure: min}, at_most: 0.02, expect: not_reproduced}
        - defaults: {table: metrics, where: {ratio: tiny, packing: reshuffled}, measure: last, paper: not tested, expect: reproduced}
        - {id: reshuffled-early, statement: "With the blocks cut anew each epoch, reuse peaks at a tenth of the answers or more",
           table: halves, where: {ratio: large}, value: reuse, measure: max, held_out: half, at_least: 0.1}
        - {id: reshuffled-persists, statement: "With those blocks and little data, it still makes up a tenth at the end", value: reuse, at_least: 0.1}
        - {id: reshuffled-declines, statement: "With those blocks and little data, Exist accuracy falls from its peak",
           table: halves, value: exist, measure: drop, held_out: half, at_least: 0.02,
           expect: [not_reproduced, inconclusive], expect_value: [-0.014, 0.023]}
        - {id: reshuffled-global, statement: "With those blocks and little data, Global accuracy ends higher than with fixed ones",
           value: global, minus: {where: {packing: fixed}}, above: 0, margin: 0.05}

  report:
    kind: report
    gather: [packing, ratio, seed]
    inputs: {claims_1: headline, claims_2: claims, metrics: score, losses: train/checkpoints.parquet, sizes: samples/summary.parquet}
    with:
      title: Path reuse
      text: >-
        A prompt lists the edges of a subgraph and asks for a path. Exist counts the answers that
        are paths of the whole graph, and Local those that also keep to the subgraph. Reuse is the
        difference. Global asks for every reachable pair with no edges listed. Blind is the Local
        accuracy of a solver that knows the graph and ignores the context.
      plots:
        - {id: accuracy, title: Accuracy at each training ratio, table: metrics, x: epoch, y: [local, exist, global, blind], y_label: accuracy, facet: [ratio, packing], facet_scales: free, band: range, y_limits: [0, 1]}
        - {id: reuse, title: Reuse, table: metrics, x: epoch, y: reuse, color: [ratio, packing], x_log: true, band: range}
        - {id: conflicts, title: Reuse where the context holds no shortest path of the graph, table: metrics, x: epoch, y: reuse_conflicts, y_label: reuse, color: [ratio, packing], x_log: true, band: range, y_limits: [0, 1]}
        - {id: loss, title: Loss, table: losses, x: epoch, y: [loss, validation_loss], y_label: nats a token, facet: [ratio, packing], facet_scales: free, band: range}
      tables:
        - {title: The data, table: sizes, columns: [ratio, seed, subgraphs, samples, train, test, pairs]}
