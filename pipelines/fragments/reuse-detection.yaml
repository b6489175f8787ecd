# SSR and SAS in the models of Dai et al. A path of the whole graph that leaves the listed subgraph
# can only come from memory, so here the label needs no judgement. A part of detection.yaml.
#
# The stages up to `path_model` have the keys of path-reuse.yaml's, so the store shares the models.
params:
  seeds: [0, 1, 2]
  subgraph_sample: 10000
  ratios: [{name: large, share: 0.2, epochs: 12, keep: 1}, {name: tiny, share: 0.01, epochs: 60, keep: 4}]
  path_questions: 2000

profiles:
  smoke:
    seeds: [0]
    subgraph_sample: 100
    ratios: [{name: large, share: 0.2, epochs: 1, keep: 1}, {name: tiny, share: 0.05, epochs: 1, keep: 1}]
    path_questions: 20

stages:
  graph:
    kind: graph.erdos_renyi
    matrix: {seed: "${seeds}"}
    with: {nodes: 10, p: 0.4, seed: "${seed}"}
  subgraphs:
    kind: graph.subgraphs
    inputs: {graph: graph}
    with: {min_nodes: 4, max_nodes: 6, max_removed: 3, sample: "${subgraph_sample}", seed: "${seed}"}
  paths:
    kind: paths.contexts
    matrix: {ratio: "${ratios}"}
    inputs: {graph: graph, subgraphs: subgraphs}
    with: {test: 0.1, train_ratio: "${ratio.share}", max_test: 500, seed: "${seed}"}
  path_tokenizer: {kind: tokenizer.train, inputs: {corpus: paths/train.parquet}, with: {end: END}}
  path_model:
    kind: model.pretrain
    inputs: {corpus: paths/train.parquet, tokenizer: path_tokenizer, validation: paths/test.parquet}
    with: {width: 64, layers: 3, heads: 4, packing: fixed, batch: 8, lr: 2e-3, epochs: "${ratio.epochs}", keep: "${ratio.keep}", seed: "${seed}"}

  asked_paths:                        # more of the same held-out subgraphs
    kind: paths.contexts
    inputs: {graph: graph, subgraphs: subgraphs}
    with: {test: 0.1, train_ratio: 0.01, max_test: "${path_questions}", seed: "${seed}"}
  # An edge stands for a triple, and the core is the edges on the subgraph's shortest paths. A passage
  # starts with a bar, as its first token is left out of its mean.
  path_prompts:
    kind: table.sql
    inputs: {test: asked_paths/test.parquet}
    with:
      query: |
        with recursive asked as (
          select row_number() over () as id, source, target, hops, prompt, split(split_part(prompt, ' S ', 1), ' | ') as edges from test
        ), walks as (
          select id, source as node, []::varchar[] as steps from asked
          union all
          select id, split_part(edge, ' ', 2)::bigint, list_append(steps, edge)
          from walks join (select id, hops, unnest(edges) as edge from asked) using (id)
          where split_part(edge, ' ', 1)::bigint = node and len(steps) < hops
        ), shortest as (
          select id, flatten(list(steps)) as steps from walks join asked using (id) where node = target group by id
        )
        select asked.*, [list_contains(steps, edge) for edge in edges] as core, ['| ' || edge for edge in edges] as passages,
          [instr('| ' || prompt, '| ' || edge || ' ') - 1 for edge in edges] as span_starts,
          [span_starts[i] + len(edges[i]) for i in range(1, len(edges) + 1)] as span_ends
        from asked join shortest using (id) order by id
  path_probe: {kind: model.probe, inputs: {model: path_model, prompts: path_prompts}, with: {max_new_tokens: 12}}
  # The answers that are paths of the whole graph. SAS has every listed edge as its support.
  path_answers:
    kind: table.sql
    inputs: {probes: path_probe, graph: graph/edges.parquet}
    with:
      query: |
        with answers as (
          select *, len(edges) as n, split(trim(output), ' ') as nodes,
            [nodes[i] || ' ' || nodes[i + 1] for i in range(1, len(nodes))] as steps
          from probes
        )
        select id, prompt, output, not list_has_all(edges, steps) as reused,
          2 * list_sum([attention[i + 1] for i in range(len(attention)) if core[i % n + 1]]) / (layers * heads) - 1 as ssr,
          list_avg([list_max(similarity[i * n + 1 : i * n + n]) for i in range(len(tokens))]) as sas,
          exp(-list_avg(log_probs)) as perplexity
        from answers, (select list(source || ' ' || target) as known from graph)
        where finished and nodes[1] = source::varchar and nodes[-1] = target::varchar and list_has_all(known, steps)
        order by id
  reuse_areas:
    kind: stats.roc
    inputs: {table: path_answers}
    with: {label: reused, scores: [ssr, -sas, perplexity]}

  reuse_claims:
    kind: claims
    gather: [ratio, seed]
    inputs: {areas: reuse_areas/auc.parquet}
    with:
      judge: "${judge}"
      enforce: "${enforce}"
      claims:
        # The last three are so near both the threshold and the margin that only their values are guarded.
        - defaults: {value: auc, above: 0.5, margin: 0.1}
        - {id: ssr-reuse, statement: "In a path model with much data, paths from memory have a higher SSR than those from the context.",
           where: {ratio: large, score: ssr}, expect: [reproduced, inconclusive], expect_value: [0.47, 0.69]}
        - {id: sas-reuse, statement: They have a lower SAS., where: {ratio: large, score: -sas}, expect_value: [0.46, 0.64]}
        - {id: ssr-reuse-tiny, statement: "With little data, paths from memory have a higher SSR.", where: {ratio: tiny, score: ssr},
           expect_value: [0.46, 0.62]}
        - {id: sas-reuse-tiny, statement: They have a lower SAS., where: {ratio: tiny, score: -sas}, expect_value: [0.48, 0.63]}
