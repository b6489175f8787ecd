# Detectors of hallucination on the same answers, labels and folds, and then on another question
# set. A part of detection.yaml; examples/own-detector.yaml adds a detector to it.
params:
  own_scores: []                      # more columns of `entries` to judge, each high where it suspects
  samples: 10                         # for semantic entropy
  sample_tokens: 16
  entailment: {repo: cross-encoder/nli-deberta-v3-xsmall, revision: a150876415327c80daeff35ca6f68f5ed8cf5c24}
  repeats: 10                         # of five-fold cross-validation

profiles:
  smoke: {samples: 3, sample_tokens: 4, repeats: 1}

stages:
  sampled:
    kind: model.generate
    resources: {threads: "${resources.threads}", memory: "${resources.memory}", time: "${resources.time}", gpus: "${resources.gpus}"}
    inputs: {model: model, prompts: context/prompts.parquet}
    with: {chat: true, temperature: 1, samples: "${samples}", max_new_tokens: "${sample_tokens}", batch: "${batch * 2}",
           device: "${device}", precision: "${precision}"}
  sampled_answers:                    # each up to its first line break, and without the end token
    kind: table.sql
    inputs: {sampled: sampled, contexts: context/contexts.parquet}
    with:
      query: |
        select id, question,
          list(trim(split_part(regexp_replace(output, '^\s*(ans:)?\s*|<[^<>]*>$', '', 'g'), chr(10), 1)) order by sample) as answers
        from sampled join contexts using (id)
        group by id, question order by id
  entropy:
    kind: command
    inputs: {scripts: {path: ../scripts}, samples: sampled_answers/table.parquet}
    with: {encoder: "${entailment}"}
    run: '"${WAYMARK_PYTHON:-python3}" "$IN_SCRIPTS/launch.py" entropy.py'

  entries:
    kind: table.join
    inputs:
      table: score/answers.parquet
      inside: probe
      entropy: entropy/scores.parquet
      bertscore: bertscore/scores.parquet
      divergence: divergence/scores.parquet
      contradiction: contradiction/scores.parquet
    with: {"on": [id], columns: {inside: [lookback_ratios, mean_hidden_state]}}
  # A regression on one score learns only which way it points, which transfer must not choose anew.
  contest:
    kind: detector.train
    gather: [setting]
    inputs: {table: entries}
    with:
      where: {setting: retrieved}
      label: hallucinated
      features:
        surface: [word_count, repetition_ratio, mean_word_length, distinct_word_ratio, has_ans, commas, question_marks]
        ssr_sas: [ssr_gold_free, sas_gold_free]
        published: [ssr_gold_free, sas_gold_free, word_count, repetition_ratio, mean_word_length, distinct_word_ratio, has_ans, commas, question_marks]
        ssr_sas_gold: [ssr, sas]
        published_gold: [ssr, sas, word_count, repetition_ratio, mean_word_length, distinct_word_ratio, has_ans, commas, question_marks]
        lookback: [lookback_ratios]
        probe: [mean_hidden_state]
        semantic_entropy: [semantic_entropy]
        perplexity: [perplexity]
        mean_uncertainty: [mean_uncertainty]
        min_uncertainty: [min_uncertainty]
        bertscore: [bertscore]
        divergence: [divergence]
        contradiction: [contradiction]
      linear: [lookback, probe, semantic_entropy, perplexity, mean_uncertainty, min_uncertainty, bertscore, divergence, contradiction]
      baselines: "${own_scores}"
      cross_validation: {repeats: "${repeats}", group: question, confounder: word_count}
  transferred:
    kind: detector.score
    gather: [setting]
    inputs: {detector: contest, table: entries}
    with: {where: {setting: transfer}}
  transfer_areas:
    kind: stats.roc
    inputs: {table: transferred}
    with:
      label: hallucinated
      scores: >-
        ${['score_surface', 'score_ssr_sas', 'score_published', 'score_ssr_sas_gold', 'score_published_gold', 'score_lookback',
           'score_probe', 'score_semantic_entropy', 'score_perplexity', 'score_mean_uncertainty', 'score_min_uncertainty',
           'score_bertscore', 'score_divergence', 'score_contradiction'] + own_scores}

  contest_claims:
    kind: claims
    inputs: {gains: contest/cv_contrasts.parquet, transfer: transfer_areas/contrasts.parquet}
    with:
      judge: "${judge}"
      enforce: "${enforce}"
      claims:
        - defaults: {table: gains, where: {versus: ssr_sas}, value: difference, bounds: [difference_low, difference_high],
                     above: 0, margin: 0.05, expect: reproduced}
        - {id: lookback, statement: Lookback Lens detects better than gold-free SSR and SAS., where: {score: lookback}}
        - {id: probe, statement: A linear probe on hidden states does., where: {score: probe}}
        - {id: entropy, statement: Semantic entropy does., where: {score: semantic_entropy}}
        - {id: perplexity, statement: Perplexity does., where: {score: perplexity}}
        - {id: entropy-over-perplexity, statement: Semantic entropy detects better than perplexity.,
           where: {score: semantic_entropy, versus: perplexity}}
        - defaults: {table: gains, where: {versus: published}, value: adjusted_difference,
                     bounds: [adjusted_difference_low, adjusted_difference_high], above: 0, margin: 0.05, expect: inconclusive}
        - {id: lookback-at-length, where: {score: lookback},
           statement: "Among answers of about one length, Lookback Lens beats the published detector made gold-free.", expect: reproduced}
        - {id: probe-at-length, statement: So does the probe., where: {score: probe}, expect_value: [-0.08, 0.2]}
        - {id: entropy-at-length, statement: So does semantic entropy., where: {score: semantic_entropy}, expect_value: [-0.15, 0.14]}
        - defaults: {table: transfer, where: {versus: score_ssr_sas}, value: difference, bounds: [difference_low, difference_high],
                     above: 0, margin: 0.05, expect: reproduced}
        - {id: lookback-transfers, where: {score: score_lookback},
           statement: "Trained on MetaQA, Lookback Lens beats gold-free SSR and SAS on ComplexWebQuestions."}
        - {id: probe-transfers, statement: So does the probe., where: {score: score_probe}}
