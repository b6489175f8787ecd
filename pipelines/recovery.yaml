# Recovery (Dai et al., arXiv 2604.03557, section 6.2): whether fine-tuning undoes the collapse.
# The default profile's pretrained models are those of path-compression.yaml, and share its cache.
study: recovery
include: fragments/sbm-paths.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  max_seeds: 36
  early: 8                            # the pretraining epochs that fine-tuning starts from
  late: 40
  starts: ["${early}", "${late}"]
  tune_ratio: 0.2                     # of the training split
  lora: null                          # every weight is trained
  # Every method has the same budget: ten passes over the same paths, about 64 to an update. An epoch
  # of PPO makes two. The rates are the best of three, by the training loss or reward of a short run on seed 0.
  sft: {epochs: 10, batch: 64, lr: 1e-3}
  ppo: {epochs: 5, batch: 256, minibatch: 64, lr: 3e-4}
  packed_epochs: ${sft.epochs}
  packed_batch: 5                     # blocks
  lengths: [3, 4, 5]                  # the lengths of test paths that get claims

profiles:
  smoke:
    early: 1
    late: 2
    tune_ratio: 0.05
    lora: {rank: 2}
    sft: {epochs: 2, batch: 64, lr: 1e-3}
    ppo: {epochs: 1, batch: 256, minibatch: 64, lr: 3e-4}
  paper:                              # it gives no settings of SFT or PPO: these are untried
    max_seeds: 6
    communities: 10
    p_out: 0.01
    train_ratio: 0.5
    early: 1
    late: 6
    starts: [1, 3, 6]
    lengths: [3, 4]
    lora: {rank: 8}
    sft: {epochs: 10, batch: 2048, lr: 5e-4}
    ppo: {epochs: 5, batch: 8192, minibatch: 2048, lr: 1e-4}
    packed_batch: 160

stages:
  # graph -> paths -> split -> tokenizer -> train -> generate -> score come from the fragment.

  tuning:                             # the same test paths as `split`
    kind: paths.split
    matrix:
      overlap:
        - {name: full, offset: 0}                   # a part of the pretraining paths
        - {name: none, offset: "${train_ratio}"}    # the paths that follow them
    inputs: {paths: paths}
    with: {test: 0.1, train_offset: "${overlap.offset}", train_ratio: "${tune_ratio}", max_test: "${max_test}", seed: "${seed}"}

  sft:
    kind: model.sft
    resources: &model_job {threads: "${resources.threads}", memory: "${resources.memory}", time: "${resources.time}", gpus: "${resources.gpus}"}
    matrix:
      start: "${starts}"
      feed:
        - {name: unpacked, packing: none, loss: answer, epochs: "${sft.epochs}", batch: "${sft.batch}"}
        - {name: packed, packing: fixed, loss: all, epochs: "${packed_epochs}", batch: "${packed_batch}"}    # as in pretraining
      exclude: [{start: "${early}", feed: packed}]
    inputs: {model: train, corpus: tuning/train.parquet}
    with:
      epoch: ${start}
      lora: ${lora}
      packing: ${feed.packing}
      loss: ${feed.loss}
      epochs: ${feed.epochs}
      keep: 2
      batch: ${feed.batch}
      lr: ${sft.lr}
      device: ${device}
      precision: ${precision}
      seed: ${seed}
  ppo:
    kind: model.ppo
    resources: *model_job
    matrix: {start: "${starts}"}
    inputs: {model: train, prompts: tuning/train.parquet, graph: graph}
    with:
      epoch: ${start}
      lora: ${lora}
      reward: {valid_edges: 0.25, arrived: 0.25, correct: 0.5, extra_hops: -0.05}
      epochs: ${ppo.epochs}
      passes: 2
      batch: ${ppo.batch}
      minibatch: ${ppo.minibatch}
      lr: ${ppo.lr}
      device: ${device}
      precision: ${precision}
      seed: ${seed}

  sft_generate: &generate             # epoch 0 is the model before fine-tuning
    kind: model.generate
    resources: *model_job
    inputs: {model: sft, prompts: tuning/test.parquet}
    with: {max_new_tokens: 24, device: "${device}"}
  sft_score: &score {kind: paths.score, inputs: {graph: graph, generations: sft_generate}, with: {halves: true}}
  sft_hops: &hops
    kind: table.sql
    inputs: {scores: sft_score/scores.parquet}
    with: {query: "select hops, epoch, avg(correct::int) as accuracy from scores group by all order by all"}
  ppo_generate: {<<: *generate, inputs: {model: ppo, prompts: tuning/test.parquet}}
  ppo_score: {<<: *score, inputs: {graph: graph, generations: ppo_generate}}
  ppo_hops: {<<: *hops, inputs: {scores: ppo_score/scores.parquet}}

  # A gain is that of the checkpoint which is best on one half of the test paths, measured on the other.
  headline:
    kind: claims
    matrix: {start: ["${late}"], overlap: [none]}
    gather: [packing, seed]
    inputs: {ppo: ppo_score/halves.parquet}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {value: accuracy, measure: rise, held_out: half, expect: reproduced}
        - {id: ppo-recovers, statement: PPO on new paths raises the accuracy of the late checkpoint, paper: rises, above: 0, margin: 0.05}
        - {id: ppo-gain, statement: "PPO's best gain is about 0.3, or more", paper: about 0.3, at_least: 0.25}
  claims:
    kind: claims
    gather: &axes [feed, packing, seed, start, overlap]
    inputs: {sft: sft_score/halves.parquet, ppo: ppo_score/halves.parquet, sft_hops: sft_hops, ppo_hops: ppo_hops, ppo_all: ppo_score}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {table: ppo, where: {start: "${late}", overlap: none}, value: accuracy, measure: rise, held_out: half, above: 0, margin: 0.05,
                     expect: reproduced}
        - {id: ppo-recovers-overlap, statement: PPO on paths from pretraining raises the accuracy of the late checkpoint,
           paper: rises, where: {overlap: full}}
        - {id: ppo-early, statement: PPO on new paths raises the accuracy of the early checkpoint, paper: rises, where: {start: "${early}"}}
        - {id: ppo-any-overlap, statement: PPO's gain hardly depends on the overlap, paper: largely insensitive,
           minus: {where: {overlap: full}}, near: 0, within: 0.05, above: null, margin: null}
        - {id: ppo-beats-sft, statement: "On new paths, PPO gains more than unpacked SFT at the late checkpoint",
           paper: about 0.1, minus: &unpacked {table: sft, where: {feed: unpacked}},
           expect: [not_reproduced, inconclusive], expect_value: [-0.21, 0.04]}
        - {id: ppo-beats-sft-overlap, statement: It does so on paths from pretraining too, paper: PPO is higher, where: {overlap: full}, minus: *unpacked,
           expect: not_reproduced}
        - {id: ppo-beats-packed, statement: "On new paths, PPO gains more than SFT under fixed packing",
           paper: about 0.1, minus: {table: sft, where: {feed: packed}}, expect: [reproduced, inconclusive], expect_value: [-0.01, 0.11]}
        # A graph may have as few as five test paths of a length, too few to choose a checkpoint on. So these take the last.
        - defaults: {table: ppo_hops, where: {start: "${late}", overlap: none}, value: accuracy, measure: change, above: 0, margin: 0.05}
        - {for_each: {hops: "${lengths}"}, id: "ppo-hops-${hops}", statement: "PPO raises accuracy on paths of ${hops} hops",
           paper: rises, where: {hops: "${hops}"}, expect: reproduced}
        - {for_each: {hops: "${lengths}"}, id: "ppo-beats-sft-hops-${hops}", statement: "PPO gains more than unpacked SFT on paths of ${hops} hops",
           paper: PPO is higher, where: {hops: "${hops}"}, minus: {table: sft_hops, where: {feed: unpacked}},
           expect: [not_reproduced, inconclusive], expect_value: [-0.16, 0.03]}
        - defaults: {table: ppo_all, where: {start: "${late}", overlap: none}, paper: not tested, expect: reproduced}
        - {id: ppo-length, statement: "After PPO, paths are on average no shorter than the shortest", value: length_ratio, measure: last, at_least: 1}
        - {id: ppo-shortest, statement: PPO raises the share of paths that are correct and as short as can be,
           value: shortest, measure: change, above: 0, margin: 0.05}
        - defaults: {table: sft, where: {start: "${late}", overlap: none, feed: unpacked}, value: accuracy, measure: rise, held_out: half,
                     expect: not_reproduced}
        - {id: sft-gain, statement: "Unpacked SFT's best gain is about 0.2, or more", paper: about 0.2, at_least: 0.15, expect: reproduced}
        - {id: sft-new-paths-early, statement: "At the early checkpoint, it gains less from new paths than from old ones",
           paper: severe degradation, where: {start: "${early}"}, minus: {where: {overlap: full}}, below: 0, margin: 0.05}
        - {id: sft-new-paths-late, statement: "At the late checkpoint, it gains more from new paths than from old ones",
           paper: stronger benefit, minus: {where: {overlap: full}}, above: 0, margin: 0.05}
        - defaults: {table: sft, where: {start: "${late}", overlap: full, feed: packed}, value: accuracy, measure: drop, held_out: half,
                     paper: collapses, at_least: 0.1, expect: reproduced}
        - {id: sft-collapses, statement: Unpacked SFT of the late checkpoint collapses from its peak, where: {feed: unpacked},
           expect: not_reproduced}
        - {id: packed-collapses, statement: "Under fixed packing, SFT on paths from pretraining collapses from its peak"}
        - {id: packed-collapses-new, statement: So does SFT on new paths, where: {overlap: none}}

  report:
    kind: report
    gather: *axes
    inputs: {claims_1: headline, claims_2: claims, pretraining: score, sft: sft_score, ppo: ppo_score, sft_hops: sft_hops, ppo_hops: ppo_hops, log: ppo/log.parquet}
    with:
      title: Recovery by fine-tuning
      text: >-
        An early and a late checkpoint of a model that learnt shortest paths are fine-tuned by SFT
        and by PPO, on paths that it was pretrained on (full overlap) or on others (none). Epoch 0
        of fine-tuning is the checkpoint itself, and an epoch of PPO makes two passes. Accuracy is on held-out paths.
      plots:
        - {id: pretraining, title: Pretraining, table: pretraining, x: epoch, y: accuracy, x_lines: "${starts}", band: range, y_limits: [0, 1]}
        - {id: sft, title: SFT, table: sft, x: epoch, y: accuracy, color: [feed, overlap], facet: start, band: range, y_limits: [0, 1]}
        - {id: ppo, title: PPO, table: ppo, x: epoch, y: accuracy, color: overlap, facet: start, band: range, y_limits: [0, 1]}
        - {id: sft-hops, title: "Unpacked SFT, by hops", table: sft_hops, x: epoch, y: accuracy, color: hops, facet: [start, overlap], where: {feed: unpacked, hops: "${lengths}"}, band: range, y_limits: [0, 1]}
        - {id: ppo-hops, title: "PPO, by hops", table: ppo_hops, x: epoch, y: accuracy, color: hops, facet: [start, overlap], where: {hops: "${lengths}"}, band: range, y_limits: [0, 1]}
        - defaults: {table: log, x: step, color: [start, overlap], band: range}
        - {id: ppo-log-reward, title: "PPO's reward", y: reward}
        - {id: ppo-log-hops, title: "PPO's path length", y: hops}
        - {id: ppo-log-kl, title: "PPO's divergence from the first model", y: kl}
        - {id: ppo-log-entropy, title: "PPO's entropy", y: entropy}
        - {id: ppo-log-clip-fraction, title: "PPO's clip fraction", y: clip_fraction}
      tables:
        - title: After SFT
          table: sft
          where: {epoch: "${sft.epochs}"}
          columns: [feed, start, overlap, seed, accuracy, accuracy_unseen, shortest, length_ratio]
        - title: After PPO
          table: ppo
          where: {epoch: "${ppo.epochs}"}
          columns: [start, overlap, seed, accuracy, accuracy_unseen, shortest, length_ratio]
