# Does attention to the core cause an answer? The model answers again while it cannot attend to the
# core, to as many other triples, or to all the others. A part of detection.yaml.
params:
  knockout_questions: 200

profiles:
  smoke: {knockout_questions: 3}
  paper: {knockout_questions: 2000}

stages:
  # A question is used if its prompt has a core, and as many triples outside it.
  knockout_prompts:
    kind: table.sql
    matrix: {setting: ["${retrieved}"], hidden: [core, control, rest]}
    inputs: {prompts: context/prompts.parquet, contexts: context/contexts.parquet}
    with:
      params: {hidden: "${hidden}", questions: "${knockout_questions}"}
      query: |
        with chosen as (
          select *, list_sum(core::int[]) as size from prompts join contexts using (id)
          where size between 1 and len(core) // 2 order by md5(id) limit $questions
        ), triples as (
          select id, size, unnest(core) as core, unnest(span_starts) as first, unnest(span_ends) as last from chosen
        ), hidden as (
          from triples where core = ($hidden = 'core')
          qualify $hidden <> 'control' or row_number() over (partition by id order by md5(id || ' ' || first)) <= size
        )
        select id, system, prompt, reply_start, answers,
          list(first order by first) as hidden_starts, list(last order by first) as hidden_ends
        from chosen join hidden using (id) group by all order by id
  knocked_out:
    kind: model.generate
    resources: {threads: "${resources.threads}", memory: "${resources.memory}", time: "${resources.time}", gpus: "${resources.gpus}"}
    inputs: {model: model, prompts: knockout_prompts}
    with: {chat: true, interventions: [{knock_out: {span: hidden}}], max_new_tokens: "${new_tokens}", batch: "${batch}",
           device: "${device}", precision: "${precision}"}
  knockout_answers:                   # without the end token
    kind: table.sql
    gather: [hidden]
    inputs: {answers: knocked_out}
    with: {query: "select hidden, id, answers, regexp_replace(output, '<[^<>]*>$', '') as output from answers order by hidden, id"}
  knockout_grades: {kind: qa.features, inputs: {table: knockout_answers}, with: {answers: answers}}
  knockout_pairs:                     # a row a question, with 1 for a hallucinated answer
    kind: table.sql
    inputs: {after: knockout_grades, before: score/answers.parquet}
    with:
      query: |
        select *, core - control as core_less_control, control - none as control_less_none, rest - none as rest_less_none
        from (select id, hallucinated::int as none from before)
        join (pivot (select id, hidden, hallucinated::int as wrong from after) on hidden in ('core', 'control', 'rest') using first(wrong)) using (id)
        order by id
  knockout_rates:
    kind: table.summary
    inputs: {table: knockout_pairs}
    with: {values: [none, core, control, rest, core_less_control, control_less_none, rest_less_none]}

  knockout_claims:
    kind: claims
    inputs: {rates: knockout_rates}
    with:
      judge: "${judge}"
      enforce: "${enforce}"
      claims:
        - defaults: {value: mean, bounds: [low, high], above: 0, margin: 0.1, expect: not_reproduced}
        - {id: core-needed, where: {metric: core_less_control},
           statement: Knocking out the core makes more answers hallucinated than knocking out as many other triples., expect: reproduced}
        - {id: control-harms, statement: Knocking out those others makes more answers hallucinated too., where: {metric: control_less_none}}
        - {id: shortcut-harms, paper: argued, where: {metric: rest_less_none},
           statement: "Leaving the model only the core to attend to, a forced shortcut, makes more answers hallucinated."}
