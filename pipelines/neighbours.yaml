# Why accuracy collapses under fixed packing: has the model learnt its blocks by heart? If so, it
# should find a training path after the samples that came before it in its block, and fail after
# other samples, or when it cannot attend to its own.
study: neighbours
include: fragments/sbm-paths.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  block: 128
  keep: [4, 6, 8, 10, 12, 20]
  asked: 1000                         # training paths
  since: 8                            # about where accuracy peaks

profiles:
  smoke: {asked: 20, since: 1}
  paper: {asked: 20000, since: 7, keep: 1}

stages:
  # Fixed packing, done here and not by `model.pretrain` so that each sample's neighbours are known.
  placed:
    kind: table.sql
    inputs: {train: split/train.parquet}
    with:
      query: |
        select *, split(prompt || ' ' || answer, ' ') as words,
          (sum(len(words)) over (order by md5(answer)) - len(words))::bigint as start
        from train order by start
  blocks:
    kind: table.sql
    inputs: {placed: placed}
    with:
      params: {block: "${block}"}
      query: |
        select place // $block as block, string_agg(word, ' ' order by place) as text
        from (select unnest(words) as word, unnest(range(start, start + len(words))) as place from placed)
        group by all order by block
  train:
    inputs: {corpus: blocks}
    with: {packing: none, block: "${block + 1}"}    # with room for the end token that a text is given

  # The prompt of a training path that lies whole in the second half of its block, after that block's
  # start (`own`), or after nothing (`alone`). `other` is the start that another such path has.
  # `held-out` puts a test path's prompt after that, and `held-out-alone` after nothing.
  prompts:
    kind: table.sql
    matrix: {context: [own, other, alone, held-out, held-out-alone]}
    inputs: {placed: placed, blocks: blocks, test: split/test.parquet}
    with:
      params: {block: "${block}", asked: "${asked}", context: "${context}"}
      query: |
        with late as (
          select source, target, prompt, answer, array_to_string(split(text, ' ')[: start % $block], ' ') || ' ' as own,
            row_number() over (order by md5(prompt || answer)) as id, row_number() over (order by start) as turn,
            count(*) over () as n
          from placed join blocks on start // $block = block
          where start % $block between $block // 2 and $block - len(words)
        ), queries as (
          select id, source, target, prompt, answer from late where $context not like 'held-out%'
          union all
          select row_number() over (order by md5(answer)), source, target, prompt, answer from test where $context like 'held-out%'
        ), framed as (
          select queries.*, case when $context = 'own' then late.own when $context like '%alone' then '' else far.own end as before
          from queries join late using (id) join late as far on far.turn = (late.turn + late.n // 2) % late.n + 1
        )
        select source, target, before || prompt as prompt, answer, trim(before) as neighbours from framed where id <= $asked order by id
  answers:
    kind: model.generate
    resources: &model_job {threads: "${resources.threads}", memory: "${resources.memory}", time: "${resources.time}", gpus: "${resources.gpus}"}
    inputs: {model: train, prompts: prompts}
    with: &late {epochs: ["${since}", "${epochs}"], max_new_tokens: 24, device: "${device}"}
  in_context: {kind: paths.score, inputs: {graph: graph, generations: answers}}
  blinded_answers:
    kind: model.generate
    resources: *model_job
    matrix: {context: [own]}
    inputs: {model: train, prompts: prompts}
    with: {<<: *late, interventions: [{knock_out: {span: neighbours}}]}
  blinded: {kind: paths.score, inputs: {graph: graph, generations: blinded_answers}}

  claims:
    kind: claims
    gather: [context, packing, seed]
    inputs: {halves: score/halves.parquet, in_context: in_context, blinded: blinded}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - {id: collapses, statement: "On these blocks too, accuracy on held-out paths falls from its peak",
           table: halves, value: accuracy, measure: drop, held_out: half, at_least: "${fall}", expect: reproduced}
        - defaults: {table: in_context, where: {context: own}, value: accuracy, measure: last}
        - {id: by-heart, statement: "After its own neighbours, the collapsed model finds a training path", at_least: 0.95,
           expect: reproduced}
        - defaults: {table: in_context, where: {context: own}, value: accuracy, measure: last, above: 0, margin: 0.05, expect: reproduced}
        - {id: own-neighbours, statement: It finds the same path less often after the neighbours of another, minus: {where: {context: other}}}
        - {id: knockout, statement: It finds it less often when attention to its own neighbours is knocked out, minus: {table: blinded}}
        - {id: grows, statement: Its need of its own neighbours grows from the peak to the last epoch, measure: change, minus: {where: {context: other}}}
        - {id: any-context, statement: A held-out path is found more often after some block's start than alone,
           where: {context: held-out}, minus: {where: {context: held-out-alone}}}

  report:
    kind: report
    gather: [context, packing, seed]
    inputs: {claims: claims, metrics: score, in_context: in_context, blinded: blinded}
    with:
      title: Blocks learnt by heart
      text: >-
        A training path's prompt comes after the samples that precede it in its block (own), after those
        that precede another path (other), or alone. Held-out is a test path's prompt after such samples.
      plots:
        - {id: contexts, type: bar, title: Accuracy by what comes before the prompt, table: in_context, x: context, y: accuracy, color: epoch, band: range, y_limits: [0, 1]}
        - {id: blinded, type: bar, title: "After its own neighbours, with attention to them knocked out", table: blinded, x: epoch, y: accuracy, band: range, y_limits: [0, 1]}
        - {id: accuracy, title: "Accuracy on held-out paths, alone", table: metrics, x: epoch, y: accuracy, band: range, y_limits: [0, 1]}
