# The shortest-path task of Dai et al. (arXiv 2604.03557), section 5. A study that includes this
# gives it a stage named `graph`. The model sees `S source E target PATH` and must write a path.
params:
  seeds: [0, 1, 2]
  packings: [fixed]
  min_hops: 1
  sample: null                        # every shortest path
  train_ratio: 0.3                    # of the 90% that is not held out
  max_test: null
  model: {width: 96, layers: 4, heads: 3, kv_heads: null, head_size: null}
  batch: 8                            # blocks of 128 tokens
  lr: 2e-3
  epochs: 40
  keep: 1                             # a checkpoint each epoch
  device: cpu
  resources: {threads: null, memory: null, time: null, gpus: null}    # of each job that runs a model
  precision: f32

profiles:
  smoke:
    seeds: [0, 1]
    max_test: 40
    model: {width: 16, layers: 1, heads: 2, kv_heads: null, head_size: null}
    epochs: 2
    keep: 1
  paper:
    train_ratio: 1
    max_test: 20000
    model: {width: 512, layers: 6, heads: 16, kv_heads: 8, head_size: 64}
    batch: 2048
    lr: 5e-4
    epochs: 49
    device: cuda
    resources: {threads: 8, memory: 32GB, time: 24h, gpus: 1}
    precision: bf16

stages:
  paths:
    kind: paths.shortest
    matrix: {seed: "${seeds}"}
    inputs: {graph: graph}
    with: {min_hops: "${min_hops}", sample: "${sample}", seed: "${seed}"}
  split:
    kind: paths.split
    inputs: {paths: paths}
    with: {test: 0.1, train_ratio: "${train_ratio}", max_test: "${max_test}", seed: "${seed}"}
  tokenizer:
    kind: tokenizer.train
    inputs: {corpus: split/train.parquet}
    with: {end: END}
  train:
    kind: model.pretrain
    resources: &model_job {threads: "${resources.threads}", memory: "${resources.memory}", time: "${resources.time}", gpus: "${resources.gpus}"}
    matrix: {packing: "${packings}"}
    inputs: {corpus: split/train.parquet, tokenizer: tokenizer}
    with:
      width: ${model.width}
      layers: ${model.layers}
      heads: ${model.heads}
      kv_heads: ${model.kv_heads}
      head_size: ${model.head_size}
      packing: ${packing}
      batch: ${batch}
      lr: ${lr}
      epochs: ${epochs}
      keep: ${keep}
      device: ${device}
      precision: ${precision}
      seed: ${seed}
  generate:                           # greedy, from every checkpoint
    kind: model.generate
    resources: *model_job
    inputs: {model: train, prompts: split/test.parquet}
    with: {max_new_tokens: 24, device: "${device}"}
  score:                              # strict: every step must be an edge
    kind: paths.score
    inputs: {graph: graph, generations: generate}
    with: {halves: true}              # to choose a peak on one half of the test paths, and measure it on the other
