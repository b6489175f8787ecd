# Why models hallucinate on structured knowledge (Li et al.): shortcut reliance (SSR), semantic
# alignment (SAS), and a detector built on them.
#
# A pretrained model answers questions from triples in its prompt, in several settings: five sets,
# prompts built from the question alone, two other orders of the triples, and a second model. The
# fragment holds that, the sizes and the data.fetch stages; this file holds the analysis.
# See docs/studies/hallucination.md.
study: ssr-sas
include: fragments/ssr-sas-answers.yaml

params:
  judge: true                         # whether claims get verdicts
  enforce: true                       # whether a changed verdict fails the run
  repeats: 10                         # of five-fold cross-validation
  sets: [metaqa-1, metaqa-2, metaqa-3, cwq, wtq]

profiles:
  smoke: {judge: false, repeats: 1}
  ci: {questions: 320}
  paper: {enforce: false}

stages:
  # Differences are truthful less hallucinated, so the paper's d is below 0 for SSR.
  tests:
    kind: stats.compare
    inputs: {table: score/answers.parquet}
    with:
      group: hallucinated
      values: [ssr, sas, ssr_released, ssr_uniform, ssr_excess, ssr_support, sas_core, sas_all, word_count]
      confounder: word_count
  tests_by_hit:
    kind: stats.compare
    inputs: {table: score/answers.parquet}
    with: {group: hallucinated_by_hit, values: [ssr, sas], confounder: word_count}
  correlations:
    kind: stats.correlate
    inputs: {table: score/answers.parquet}
    with: {columns: [ssr, sas, ssr_uniform, hallucinated]}
  quadrants:
    kind: stats.quadrants
    inputs: {table: score/answers.parquet}
    with: {x: ssr, y: sas, values: [hallucinated, hallucinated_by_hit]}
  heads:
    kind: stats.compare
    matrix: {setting: ["${main}"]}
    inputs: {table: score/heads.parquet}
    with: {by: [layer, head], group: hallucinated, values: [ssr]}

  # The same questions and triples in three orders.
  orders:
    kind: table.join
    gather: [setting]
    inputs: {table: score/answers.parquet, rest: score/answers.parquet, all: score/answers.parquet}
    with:
      "on": [id]
      how: inner
      rows: {table: {setting: metaqa-1}, rest: {setting: shuffled-rest}, all: {setting: shuffled-all}}
      columns: {rest: [ssr], all: [ssr]}
  stability:
    kind: stats.correlate
    inputs: {table: orders}
    with: {columns: [ssr], against: [rest_ssr, all_ssr]}

  # The paper's "SSR + SAS" detector also has the seven surface features, so here it is `all`.
  features:
    kind: table.join
    inputs:
      table: score/answers.parquet
      bertscore: bertscore/scores.parquet
      divergence: divergence/scores.parquet
      contradiction: contradiction/scores.parquet
    with: {"on": [id]}
  detector:
    kind: detector.train
    inputs: {table: features}
    with:
      label: hallucinated
      features:
        surface: &surface [word_count, repetition_ratio, mean_word_length, distinct_word_ratio, has_ans, commas, question_marks]
        ssr: [ssr]
        sas: [sas]
        both: [ssr, sas]
        all: [ssr, sas, word_count, repetition_ratio, mean_word_length, distinct_word_ratio, has_ans, commas, question_marks]
      baselines: [perplexity, mean_uncertainty, min_uncertainty, -bertscore, divergence, contradiction]
      cross_validation: &folds {repeats: "${repeats}", confounder: word_count}
  # What can be deployed: neither the prompts nor the features come from a gold answer.
  gold_free:
    kind: detector.train
    matrix: {setting: ["${retrieved}"]}
    inputs: {table: score/answers.parquet}
    with:
      label: hallucinated
      features:
        surface: *surface
        both: [ssr_gold_free, sas_gold_free]
        gold_free: [ssr_gold_free, sas_gold_free, word_count, repetition_ratio, mean_word_length, distinct_word_ratio, has_ans, commas, question_marks]
      baselines: [perplexity]
      cross_validation: *folds

  # Each interval is over the questions of one run. Claims of no figure in the paper are controls.
  # A margin on d or r is half of the paper's effect on MetaQA 1-hop.
  headline:
    kind: claims
    matrix: {setting: ["${main}"]}
    inputs: {tests: tests}
    with:
      judge: "${judge}"
      enforce: "${enforce}"
      claims:
        - defaults: {value: d, bounds: [d_low, d_high]}
        - {id: ssr, statement: "On MetaQA 1-hop, hallucinated answers have a higher SSR.",
           paper: -0.18, where: {metric: ssr}, below: 0, margin: 0.09, expect: not_reproduced}
        - {id: sas, statement: "On MetaQA 1-hop, hallucinated answers have a lower SAS.",
           paper: 0.60, where: {metric: sas}, above: 0, margin: 0.3, expect: reproduced}
  claims:
    kind: claims
    gather: [setting]
    inputs:
      tests: tests
      adjusted: tests/adjusted.parquet
      correlations: correlations
      quadrants: quadrants/contrasts.parquet
      stability: stability
      detector: detector/cv_metrics.parquet
      gains: detector/cv_contrasts.parquet
      gold_free: gold_free/cv_contrasts.parquet
    with:
      judge: "${judge}"
      enforce: "${enforce}"
      claims:
        - defaults: {table: tests, where: {setting: metaqa-1}, value: d, bounds: [d_low, d_high], expect: not_reproduced}
        - {id: ssr-excess, statement: Hallucinated answers have a higher SSR once its value under uniform attention is taken off.,
           where: {metric: ssr_excess}, below: 0, margin: 0.09}
        - {id: ssr-released, statement: Hallucinated answers have a higher SSR as the released code computes it.,
           paper: -0.18, where: {metric: ssr_released}, below: 0, margin: 0.09, expect: reproduced}
        - {id: ssr-at-length, statement: "Among answers of about one length, hallucinated ones have a higher SSR.",
           table: adjusted, where: {metric: ssr}, below: 0, margin: 0.09}
        - {id: sas-at-length, statement: "Among answers of about one length, hallucinated ones have a lower SAS.",
           table: adjusted, where: {metric: sas}, above: 0, margin: 0.3, expect: reproduced}
        - defaults: {table: correlations, where: {setting: metaqa-1, x: ssr, y: sas}, value: pearson,
                     bounds: [pearson_low, pearson_high], below: 0, margin: 0.13, expect: not_reproduced}
        - {id: complementary, statement: SSR and SAS correlate negatively., paper: -0.26, expect: reproduced}
        - {id: complementary-metaqa-2, statement: "On MetaQA 2-hop, they correlate negatively (appendix D).",
           paper: negative, where: {setting: metaqa-2}}
        - {id: complementary-wtq, statement: "On WikiTableQuestions, they correlate negatively (appendix D).",
           paper: negative, where: {setting: wtq}}
        - defaults: {table: quadrants, where: {setting: metaqa-1, metric: hallucinated_by_hit, versus: rest}, value: difference,
                     bounds: [difference_low, difference_high], expect: reproduced}
        - {id: safest-quadrant, statement: Answers of low SSR and high SAS hallucinate less than the rest.,
           paper: 5.0% against 13.7%, where: {quadrant: Q2}, below: 0}
        - {id: worst-quadrant, statement: Answers of low SSR and low SAS hallucinate more than the rest.,
           paper: 22.2% against 8.3%, where: {quadrant: Q3}, above: 0}
        - {id: safest-metaqa-2, statement: "On MetaQA 2-hop, answers of low SSR and high SAS hallucinate less than the rest (table 2).",
           paper: 14.8% against 18.4% to 54.4%, where: {setting: metaqa-2, quadrant: Q2}, below: 0}
        - {id: worst-metaqa-2, statement: "On MetaQA 2-hop, answers of high SSR and low SAS hallucinate more than the rest (table 2).",
           paper: 54.4% against 14.8% to 36.4%, where: {setting: metaqa-2, quadrant: Q4}, above: 0}
        - {id: safest-wtq, statement: "On WikiTableQuestions, answers of low SSR and high SAS hallucinate less than the rest (table 2).",
           paper: 80.9% against 84.1% to 87.5%, where: {setting: wtq, quadrant: Q2}, below: 0,
           expect: inconclusive, expect_value: [-0.06, 0.08]}
        - {id: worst-wtq, statement: "On WikiTableQuestions, answers of low SSR and low SAS hallucinate more than the rest (table 2).",
           paper: 87.5% against 80.9% to 85.9%, where: {setting: wtq, quadrant: Q3}, above: 0}
        - defaults: {table: tests, value: d, bounds: [d_low, d_high], expect: reproduced}
        - {id: ssr-metaqa-2, statement: "On MetaQA 2-hop, hallucinated answers have a higher SSR.", paper: .793 against .701,
           where: {setting: metaqa-2, metric: ssr}, below: 0, margin: 0.09}
        - {id: sas-metaqa-2, statement: "On MetaQA 2-hop, hallucinated answers have a lower SAS.", paper: .342 against .395,
           where: {setting: metaqa-2, metric: sas}, above: 0, margin: 0.3}
        - {id: ssr-metaqa-3, statement: "On MetaQA 3-hop, hallucinated answers have a higher SSR.", paper: .734 against .642,
           where: {setting: metaqa-3, metric: ssr}, below: 0, margin: 0.09, expect: inconclusive, expect_value: [-0.37, 0.15]}
        - {id: sas-metaqa-3, statement: "On MetaQA 3-hop, hallucinated answers have a lower SAS.",
           paper: lower, where: {setting: metaqa-3, metric: sas}, above: 0, margin: 0.3}
        - {id: ssr-cwq, statement: "On ComplexWebQuestions, hallucinated answers have a higher SSR.",
           paper: .595 against .523, where: {setting: cwq, metric: ssr}, below: 0, margin: 0.09, expect: not_reproduced}
        - {id: sas-cwq, statement: "On ComplexWebQuestions, hallucinated answers have a lower SAS.",
           paper: lower, where: {setting: cwq, metric: sas}, above: 0, margin: 0.3, expect: not_reproduced}
        - {id: ssr-wtq, statement: "On WikiTableQuestions, hallucinated answers have a higher SSR.",
           paper: .563 against .493, where: {setting: wtq, metric: ssr}, below: 0, margin: 0.09, expect: not_reproduced}
        - {id: sas-wtq, statement: "On WikiTableQuestions, hallucinated answers have a lower SAS.",
           paper: .486 against .537, where: {setting: wtq, metric: sas}, above: 0, margin: 0.3}
        - {id: ssr-second-model, statement: "In a second model, hallucinated answers have a higher SSR.",
           paper: higher, where: {setting: second-model, metric: ssr}, below: 0, margin: 0.09, expect: not_reproduced}
        - {id: sas-second-model, statement: "In a second model, hallucinated answers have a lower SAS.",
           paper: lower, where: {setting: second-model, metric: sas}, above: 0, margin: 0.3,
           expect: inconclusive, expect_value: [-0.62, 0.54]}
        - {id: ssr-support, statement: Hallucinated answers have a higher SSR with the support set in the place of the core.,
           paper: higher, where: {setting: metaqa-1, metric: ssr_support}, below: 0, margin: 0.09, expect: not_reproduced}
        - {id: sas-core, statement: Hallucinated answers have a lower SAS with the core alone as the support set.,
           where: {setting: metaqa-1, metric: sas_core}, above: 0, margin: 0.3}
        - defaults: {table: stability, value: spearman, bounds: [spearman_low, spearman_high], at_least: 0.8}
        - {id: order-rest, statement: SSR keeps its ranks when the triples outside the core are shuffled.,
           paper: highly stable, where: {y: rest_ssr}, expect: [inconclusive, reproduced], expect_value: [0.77, 0.91]}
        - {id: order-all, statement: SSR keeps its ranks when the core is shuffled in with them.,
           where: {y: all_ssr}, expect: not_reproduced}
        - {id: detector, statement: The published detector has an AUC of 0.8 or more.,
           paper: 0.834, table: detector, where: {setting: metaqa-1, score: all}, value: auc, bounds: [auc_low, auc_high],
           expect: reproduced}
        - defaults: {table: gains, where: {setting: metaqa-1, score: all}, value: difference,
                     bounds: [difference_low, difference_high], above: 0, expect: reproduced}
        - {id: both-over-ssr, statement: SSR and SAS together detect better than SSR alone., paper: "0.28, with surface features",
           where: {score: both, versus: ssr}}
        - {id: both-over-sas, statement: SSR and SAS together detect better than SAS alone., paper: "0.20, with surface features",
           where: {score: both, versus: sas}}
        - {id: over-surface, statement: SSR and SAS add to the surface features., where: {versus: surface}}
        - {id: gold-free, statement: "With prompts from the question alone, gold-free SSR and SAS add to the surface features.",
           table: gold_free, where: {setting: retrieved, score: gold_free, versus: surface}, margin: 0.05,
           expect: [reproduced, inconclusive], expect_value: [-0.012, 0.07]}
        - {id: beyond-length, statement: "Among answers of about one length, SSR and SAS detect better than chance.", table: detector,
           where: {score: both}, value: adjusted_auc, bounds: [adjusted_auc_low, adjusted_auc_high], above: 0.5, margin: 0.05}
        - {id: over-perplexity, statement: The published detector beats perplexity., paper: 0.38, where: {versus: perplexity}}
        - {id: over-mean-uncertainty, statement: The published detector beats mean token probability.,
           paper: 0.33, where: {versus: mean_uncertainty}}
        - {id: over-min-uncertainty, statement: The published detector beats the greatest token probability.,
           paper: 0.33, where: {versus: min_uncertainty}}
        - {id: over-bertscore, statement: The published detector beats BERTScore., paper: 0.20, where: {versus: -bertscore}}
        - {id: over-divergence, statement: The published detector beats embedding divergence.,
           paper: 0.14, where: {versus: divergence}}
        - {id: over-contradiction, statement: The published detector beats NLI contradiction.,
           paper: 0.26, where: {versus: contradiction}}

  report:
    kind: report
    gather: [setting]
    inputs:
      claims_1: headline
      claims_2: claims
      drawn: context/summary.parquet
      totals: score/summary.parquet
      answers: score/answers.parquet
      examples: score/examples.parquet
      tests: tests
      adjusted: tests/adjusted.parquet
      tests_by_hit: tests_by_hit
      quadrants: quadrants/quadrants.parquet
      heads: heads
      orders: orders
      detector: detector/metrics.parquet
      folds: detector/cv_metrics.parquet
      gold_free: gold_free/cv_metrics.parquet
      roc: detector/roc.parquet
    with:
      title: Shortcut reliance and semantic alignment
      text: >-
        ${model.repo} answers questions from up to ${triples} triples in its prompt. SSR is the
        attention on the triples that join the question to its answer, less that on all other tokens.
        SAS is how near the answer's hidden states are to the supporting triples. An answer is
        hallucinated if its F1 is below 0.3. Cohen's d is of truthful less hallucinated answers.
      plots:
        - &spread {id: ssr, title: SSR (figure 2), type: histogram, table: answers, where: {setting: "${sets}"},
                   x: ssr, color: hallucinated, facet: setting, facet_scales: free, medians: true}
        - {<<: *spread, id: sas, title: SAS (figure 2), x: sas}
        - &points {id: quadrants, title: Quadrants on MetaQA 1-hop (figure 4), type: scatter, table: answers,
                   where: {setting: metaqa-1}, x: ssr, y: sas, color: hallucinated, medians: true}
        - {<<: *points, id: uniform, title: SSR against its value under uniform attention,
           x: ssr_uniform, y: ssr, medians: false}
        - {id: heads, title: "Cohen's d of each head's SSR", type: heatmap, table: heads,
           x: head, y: layer, color: d, color_center: 0}
        - &curves {id: ablations, title: Detectors on held-out answers, type: roc, table: roc,
                   where: {setting: metaqa-1, score: [surface, ssr, sas, both, all]},
                   x: false_positive_rate, y: true_positive_rate, color: score}
        - {<<: *curves, id: baselines, title: The published detector and the baselines,
           where: {setting: metaqa-1, score: {not: [surface, ssr, sas, both]}}}
        - {id: orders, title: SSR after a shuffle of the triples, type: scatter, table: orders,
           x: ssr, y: [rest_ssr, all_ssr], y_label: ssr after the shuffle}
      examples:
        - &shaded {title: Truthful answers, table: examples, where: {setting: metaqa-1, hallucinated: false},
                   text: triples, weight: attention, mark: core, fields: [question, gold, output, ssr, sas], count: 2}
        - {<<: *shaded, title: Hallucinated answers, where: {setting: metaqa-1, hallucinated: true}}
      tables:
        - {title: Questions drawn and left out, table: drawn,
           columns: [setting, drawn, unknown_topic, unknown_answer, no_path, prompts, core_cut]}
        - {title: Answers, table: totals,
           columns: [setting, too_long, empty, answers, hallucinated, f1, hit_at_1, ssr, ssr_uniform, sas]}
        - &means {title: Truthful (a) against hallucinated (b) answers, table: tests, where: {metric: [ssr, sas]},
                  columns: [setting, metric, n_a, n_b, mean_a, mean_b, t, p, d, d_low, d_high]}
        - {<<: *means, title: The same with Hit@1 as the label, table: tests_by_hit}
        - {<<: *means, title: Variants of the two metrics, where: {setting: metaqa-1}}
        - {title: The same among answers of about one length, table: adjusted, where: {metric: [ssr, sas, ssr_released]},
           columns: [setting, metric, n, difference, p, d, d_low, d_high]}
        - {title: Hallucination by quadrant (tables 1 and 2), table: quadrants, where: {setting: [metaqa-1, metaqa-2, wtq]},
           columns: [setting, metric, quadrant, name, n, mean, mean_low, mean_high]}
        - &areas {title: "Detectors and baselines, cross-validated", table: folds,
                  columns: [setting, score, flipped, auc, auc_low, auc_high, adjusted_auc, adjusted_auc_low, adjusted_auc_high],
                  caption: The adjusted AUC compares answers of about the same number of words.}
        - {<<: *areas, title: Detectors that use no gold answer, table: gold_free}
        - {title: Detectors and baselines on one split (tables 3 and 6), table: detector,
           columns: [setting, score, n, positives, auc, auc_low, auc_high, f1, macro_f1, precision, recall]}
