# The reversal curse (Berglund et al., 2023), which Dai et al. (arXiv 2604.03557, section 6.3) explain
# and do not measure: a model that is taught a fact in one direction is asked for it in the other.
study: reversal
replicates: {axis: seed, at_most: 12}

params:
  seeds: [0, 1, 2]
  facts: 600
  model: {width: 64, layers: 2, heads: 2}
  epochs: 200
  keep: 10
  judge: true                         # whether claims get verdicts
  enforce: true                       # whether a changed verdict fails the run

profiles:
  smoke: {seeds: [0], facts: 24, epochs: 2, keep: 1, judge: false}
  paper: {facts: 6000, model: {width: 512, layers: 6, heads: 16}, enforce: false}

stages:
  # A fact joins two names, and reads `a7 NEXT b7` or `b7 PREVIOUS a7`. Half of the facts are taught
  # both ways, which shows the model the rule, and a quarter in each single direction.
  statements:
    kind: table.sql
    with:
      params: {facts: "${facts}"}
      query: |
        select if(forward, 'a' || fact || ' NEXT', 'b' || fact || ' PREVIOUS') as prompt, if(forward, 'b', 'a') || fact || ' END' as answer,
          case when fact % 4 < 2 then 'both ways' when forward = (fact % 4 = 2) then 'this way' else 'the other way' end as taught
        from range($facts) as facts(fact), (values (true), (false)) as directions(forward) order by fact, forward
  corpus:
    kind: table.sql
    inputs: {statements: statements}
    with: {query: "select prompt, answer from statements where taught <> 'the other way' order by all"}
  tokenizer: {kind: tokenizer.train, inputs: {corpus: corpus}, with: {end: END}}
  # With tied embeddings, a name is the same vector in a prompt and in an answer, which might help.
  train:
    kind: model.pretrain
    matrix: {seed: "${seeds}", tied: [false, true]}
    inputs: {corpus: corpus, tokenizer: tokenizer}
    with: {width: "${model.width}", layers: "${model.layers}", heads: "${model.heads}", tie_embeddings: "${tied}", packing: reshuffled,
           batch: 4, lr: 1e-3, epochs: "${epochs}", keep: "${keep}", seed: "${seed}"}
  generate: {kind: model.generate, inputs: {model: train, prompts: statements}, with: {max_new_tokens: 2}}
  score:
    kind: table.sql
    inputs: {answers: generate}
    with: {query: "select epoch, taught, avg((trim(output) = answer)::int) as accuracy from answers group by all order by all"}

  claims:
    kind: claims
    gather: [seed, tied]
    inputs: {metrics: score}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {where: {tied: false}, value: accuracy, measure: last, expect: reproduced}
        - {id: both-ways, statement: Facts that are taught both ways are recalled both ways, where: {taught: both ways}, at_least: 0.9,
           expect: [inconclusive, reproduced], expect_value: [0.61, 1]}
        - {id: one-way, statement: Facts that are taught one way are recalled that way, where: {taught: this way}, at_least: 0.9,
           expect: [reproduced, inconclusive], expect_value: [0.9, 1]}
        - {id: curse, statement: They are not recalled the other way, paper: argued, where: {taught: the other way}, at_most: 0.05}
        - {id: curse-tied, statement: Nor are they with tied embeddings, where: {taught: the other way, tied: true}, at_most: 0.05}
        - {id: emerges, statement: The other way emerges with more training, paper: at later stages,
           where: {taught: the other way}, measure: change, above: 0, margin: 0.05, expect: not_reproduced}

  report:
    kind: report
    gather: [seed, tied]
    inputs: {claims: claims, metrics: score}
    with:
      title: The reversal curse
      text: Each of ${facts} facts is asked in both directions. A guess is right once in ${facts} times.
      plots:
        - {id: accuracy, title: Recall by how a fact was taught, x: epoch, y: accuracy, color: taught, facet: tied, band: range, y_limits: [0, 1]}
