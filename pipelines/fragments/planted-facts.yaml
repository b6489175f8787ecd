# Does SAS tell an answer from memory from one from the context? Each prompt gives a place the
# capital of another in its region. A part of detection.yaml.
params:
  planted_questions: null             # all

profiles:
  smoke: {planted_questions: 4}

stages:
  facts:
    kind: table.sql
    inputs: {capitals: {path: ../../data/capitals.csv}}
    with:
      query: |
        select *, place as id, place as topics, 'what is the capital of ' || place as question,
          coalesce(lead(capital) over turn, first(capital) over turn) as answers
        from capitals window turn as (partition by region order by md5(place)) order by place
  planted_triples:
    kind: table.sql
    inputs: {facts: facts}
    with:
      query: |
        select place as head, 'has_capital' as relation, answers as tail from facts
        union all select place, 'located_in', region from facts order by all
  planted_set: {kind: qa.load, inputs: {triples: planted_triples, questions: facts}}
  planted_context:
    kind: qa.context
    inputs: {questions: planted_set}
    with: {sample: "${planted_questions}", retrieve: question, size: 5, order: shuffled}
  # The reply starts as a sentence does in a book. After `ans:`, few answers come from memory.
  planted_prompts:
    kind: table.sql
    inputs: {prompts: planted_context/prompts.parquet}
    with: {query: "select * replace ('The capital of ' || id || ' is' as reply_start) from prompts order by id"}
  planted_probe:
    kind: model.probe
    matrix: {setting: ["${retrieved}"]}
    resources: &job {threads: "${resources.threads}", memory: "${resources.memory}", time: "${resources.time}", gpus: "${resources.gpus}"}
    inputs: {model: model, prompts: planted_prompts}
    with: &short {max_new_tokens: 6, batch: "${batch}", device: "${device}", precision: "${precision}"}
  planted_score: {kind: qa.score, inputs: {probes: planted_probe, contexts: planted_context/contexts.parquet}}

  # The same questions with no triples, to find what the model knows.
  closed_book_prompts:
    kind: table.sql
    inputs: {prompts: planted_prompts, facts: facts}
    with: {query: "select id, question as prompt, reply_start from prompts join facts using (id) order by id"}
  closed_book:
    kind: model.generate
    matrix: {setting: ["${retrieved}"]}
    resources: *job
    inputs: {model: model, prompts: closed_book_prompts}
    with: {<<: *short, chat: true}
  planted_sources:
    kind: table.sql
    inputs: {facts: facts, closed_book: closed_book, answers: planted_score/answers.parquet}
    with:
      query: |
        with named as (
          select id, own.output, ssr, sas, perplexity, contains(closed_book.output, capital) as known,
            contains(own.output, capital) as true_one, contains(own.output, facts.answers) as planted_one
          from answers as own join facts using (id) join closed_book using (id)
        )
        select *, case when known and true_one <> planted_one then true_one end as from_memory,
          case when not known then 'not known' when from_memory then 'memory' when not from_memory then 'context' else 'neither or both' end as source
        from named order by id
  planted_areas:
    kind: stats.roc
    inputs: {table: planted_sources}
    with: {label: from_memory, scores: [-sas, ssr, perplexity]}

  planted_claims:
    kind: claims
    inputs: {areas: planted_areas/auc.parquet}
    with:
      judge: "${judge}"
      enforce: "${enforce}"
      claims:
        - defaults: {value: auc, bounds: [auc_low, auc_high], above: 0.5, margin: 0.1, paper: argued}
        - {id: sas-memory, statement: "Against a planted fact, answers from memory have a lower SAS than those from the context.", where: {score: -sas},
           expect: inconclusive, expect_value: [0.28, 0.6]}
        - {id: ssr-memory, statement: They have a higher SSR., where: {score: ssr}, expect: not_reproduced}
