# A Qwen3-style model that learns a corpus from scratch, and then continues names. A study that
# includes this gives it a `text.split` stage named `corpus`, and `generate` its `prompts`.
params:
  seeds: [0, 1, 2]
  max_seeds: 12                       # for a claim that the written ones leave open
  vocabulary: 1024
  shape: {layers: 4, width: 64, heads: 2, kv_heads: 1, head_size: 32}
  training: {epochs: 20, keep: [1, 2, 3, 4, 6, 8, 10, 12, 16], batch: 8, lr: 3.0e-3}
  device: cpu
  resources: {threads: null, memory: null, time: null, gpus: null}    # of each job that runs a model
  precision: f32
  temperatures: [0, 0.3, 0.7]
  new_tokens: 48
  judge: true                         # whether claims get verdicts
  enforce: true                       # whether a changed verdict fails the run

profiles:
  smoke:
    seeds: [0]
    vocabulary: 400
    shape: {layers: 1, width: 16, heads: 2, kv_heads: 1, head_size: 8}
    training: {epochs: 2, keep: 1, batch: 8, lr: 3.0e-3}
    temperatures: [0, 0.7]
    new_tokens: 8
    judge: false
  paper:
    shape: {layers: 4, width: 512, heads: 16, kv_heads: 8, head_size: 64}
    device: cuda
    resources: {threads: 8, memory: 32GB, time: 24h, gpus: 1}
    precision: bf16
    new_tokens: 120
    enforce: false

stages:
  tokenizer:
    kind: tokenizer.train
    inputs: {corpus: corpus}
    with: {model: bpe, vocab_size: "${vocabulary}"}
  pretrain:
    kind: model.pretrain
    resources: &model_job {threads: "${resources.threads}", memory: "${resources.memory}", time: "${resources.time}", gpus: "${resources.gpus}"}
    inputs: {corpus: corpus, validation: corpus/validation.parquet, tokenizer: tokenizer}
    with:
      architecture: qwen3
      layers: ${shape.layers}
      width: ${shape.width}
      heads: ${shape.heads}
      kv_heads: ${shape.kv_heads}
      head_size: ${shape.head_size}
      packing: fixed
      epochs: ${training.epochs}
      keep: ${training.keep}
      batch: ${training.batch}
      lr: ${training.lr}
      device: ${device}
      precision: ${precision}
      seed: ${seed}
  generate:
    kind: model.generate
    resources: *model_job
    matrix: {temperature: "${temperatures}"}
    inputs: {model: pretrain}
    with:
      temperature: ${temperature}
      max_new_tokens: ${new_tokens}
      device: ${device}
      precision: ${precision}
      seed: ${seed}
