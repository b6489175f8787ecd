# Shortcut reliance and semantic alignment (Li et al.), from the authors' own scores.
#
# They released SSR, SAS and the labels of 5,000 answers of Llama-2-7B to MetaQA 1-hop questions.
# No model runs here: this is the analysis alone. See docs/studies/hallucination.md.
study: ssr-sas-published

params:
  seed: 0
  trees: 200
  resamples: 1000
  repeats: 10                         # of five-fold cross-validation
  judge: true

profiles:
  smoke: {trees: 5, resamples: 100, repeats: 1, judge: false}
  # The records are all that was released, so only the bootstrap grows.
  paper: {resamples: 10000}

stages:
  files:
    kind: data.fetch
    inputs: {checksums: {path: ../data/checksums/ssr-sas-published.sha256}}
    with:
      url: https://raw.githubusercontent.com/ShanghaoLi0913/struhall-mechanism/4313729577d878ce382c7c80e1b8b48a083f2f0d/case_study_results/
      local: ssr_sas_llama2/case_study_results
  records:
    kind: table.sql
    inputs:
      q1: files/data/Q1_high_prd_high_sas_samples.jsonl
      q2: files/data/Q2_low_prd_high_sas_samples.jsonl
      q3: files/data/Q3_low_prd_low_sas_samples.jsonl
      q4: files/data/Q4_high_prd_low_sas_samples.jsonl
    with:
      query: |
        select question, golden_answers as gold_answers, answer as model_answer, model_output,
          prd_score as ssr, gass_score as sas,
          (metrics ->> 'hit@1')::boolean as hit_at_1,
          (squad_evaluation ->> 'squad_f1_score')::double as f1,
          (squad_evaluation ->> 'squad_is_hallucination')::boolean as hallucinated
        from (from q1 union all by name from q2 union all by name from q3 union all by name from q4)
        order by question, ssr, sas
  # The authors take the surface features from the raw output, not from the answer found in it.
  answers:
    kind: qa.features
    inputs: {table: records}
    with: {text: model_output}

  # Sections 5.1 to 5.3. Differences are truthful minus hallucinated.
  tests:
    kind: stats.compare
    inputs: {table: answers}
    with: {group: hallucinated, values: [ssr, sas], confounder: word_count}
  correlations:
    kind: stats.correlate
    inputs: {table: answers}
    with: {columns: [ssr, sas, hallucinated]}
  quadrants:
    kind: stats.quadrants
    inputs: {table: answers}
    with: {x: ssr, y: sas, values: [hallucinated, hit_at_1, ssr, sas]}
  areas:
    kind: stats.roc
    inputs: {table: answers}
    with:
      label: hallucinated
      scores: [ssr, -sas, word_count]
      resamples: "${resamples}"
      seed: "${seed}"

  # Section 6.2 and appendix E. The authors' "SSR + SAS" detector is `all`. The label is made from
  # `f1`, which is therefore no feature.
  detector:
    kind: detector.train
    inputs: {table: answers}
    with: &detector
      label: hallucinated
      features:
        ssr: [ssr]
        sas: [sas]
        both: [ssr, sas]
        words: [word_count]
        surface: [word_count, repetition_ratio, mean_word_length, distinct_word_ratio, has_ans,
                  commas, question_marks]
        all: [ssr, sas, word_count, repetition_ratio, mean_word_length, distinct_word_ratio,
              has_ans, commas, question_marks]
      baselines: [word_count]
      trees: "${trees}"
      resamples: "${resamples}"
      seed: "${seed}"

  # That is the paper's single split, with 72 hallucinated test answers. The claims test on all 362.
  folds:
    kind: detector.train
    inputs: {table: answers}
    with:
      <<: *detector
      cross_validation: {folds: 5, repeats: "${repeats}", group: question, confounder: word_count}

  # What the paper concludes, judged by 95% intervals across questions. A margin on d is half of
  # the paper's effect.
  claims:
    kind: claims
    inputs:
      tests: tests
      adjusted: tests/adjusted.parquet
      correlations: correlations
      gaps: quadrants/contrasts.parquet
      detector: folds/cv_metrics.parquet
      ablations: folds/cv_contrasts.parquet
    with:
      judge: "${judge}"
      claims:
        - defaults: {table: tests, value: d, bounds: [d_low, d_high], expect: reproduced}
        - {id: ssr-higher, statement: Hallucinated answers have a higher SSR, where: {metric: ssr}, below: 0}
        - {id: sas-lower, statement: Hallucinated answers have a lower SAS, where: {metric: sas}, above: 0}
        - {id: ssr-at-length, statement: "Among answers of about one length, hallucinated ones have a higher SSR",
           table: adjusted, where: {metric: ssr}, below: 0, margin: 0.09, expect: not_reproduced}
        - {id: sas-at-length, statement: "Among answers of about one length, hallucinated ones have a lower SAS",
           table: adjusted, where: {metric: sas}, above: 0, margin: 0.3, expect: not_reproduced}
        - {id: complementary, statement: SSR and SAS have a modest negative correlation,
           table: correlations, where: {x: ssr, y: sas}, value: pearson, bounds: [pearson_low, pearson_high], between: [-0.5, 0]}
        - defaults: {table: gaps, where: {metric: hit_at_1, quadrant: Q3, versus: Q4}, value: difference,
                     bounds: [difference_low, difference_high], expect: reproduced}
        - {id: q2-safest, statement: Low SSR with high SAS (Q2) hits more often than high SSR with high SAS (Q1),
           paper: 0.045, where: {quadrant: Q2, versus: Q1}, above: 0}
        - {id: q3-worst, statement: Low SSR with low SAS (Q3) hits less often than high SSR with low SAS (Q4),
           paper: -0.113, below: 0}
        - {id: q3-worst-by-f1, statement: "By the paper's own F1 label too, Q3 hallucinates more than Q4",
           where: {metric: hallucinated}, above: 0, expect: inconclusive, expect_value: [-0.024, 0.046]}
        - defaults: {table: detector, value: auc, bounds: [auc_low, auc_high]}
        - {id: ssr-alone, statement: A detector on SSR alone is weak,
           paper: 0.5502, where: {score: ssr}, below: 0.7, expect: reproduced}
        - {id: sas-alone, statement: A detector on SAS alone is weak,
           paper: 0.6324, where: {score: sas}, below: 0.7, expect: reproduced}
        - {id: both-alone, statement: A detector on SSR and SAS alone comes within 0.05 of the published AUC,
           paper: 0.8341, where: {score: both}, at_least: 0.784, expect: not_reproduced}
        - {id: all-features, statement: "With the seven surface features too, it comes within 0.05 of the published AUC",
           paper: 0.8341, where: {score: all}, at_least: 0.784, expect: reproduced}
        - defaults: {table: ablations, where: {score: both}, value: difference, bounds: [difference_low, difference_high], above: 0,
                     expect: reproduced}
        - {id: both-over-sas, statement: SSR and SAS together detect better than SAS alone,
           paper: 0.2, where: {versus: sas}, expect: inconclusive, expect_value: [-0.014, 0.068]}
        - {id: all-over-surface, statement: SSR and SAS add to what the surface features detect,
           where: {score: all, versus: surface}}
        - {id: beyond-length, statement: "Among answers of about one length, SSR and SAS detect better than chance",
           table: detector, value: adjusted_auc, bounds: [adjusted_auc_low, adjusted_auc_high], above: 0.5, margin: 0.05}

  # The records' reference figures, each to half a unit of its last digit.
  figures:
    kind: claims
    inputs: {tests: tests, correlations: correlations, quadrants: quadrants, areas: areas}
    with:
      judge: "${judge}"
      claims:
        - defaults: {table: quadrants, where: {quadrant: Q1, metric: ssr}, exact: true, within: 0.00005, expect: reproduced}
        - {id: median-ssr, statement: The median SSR is 0.7274, value: x_median, near: 0.7274}
        - {id: median-sas, statement: The median SAS is 0.3738, value: y_median, near: 0.3738}
        - defaults: {table: correlations, where: {x: ssr, y: hallucinated}, value: pearson, exact: true, within: 0.00005,
                     expect: reproduced}
        - {id: r-ssr-sas, statement: SSR and SAS correlate at -0.2564, where: {y: sas}, near: -0.2564}
        - {id: r-ssr-label, statement: SSR and the label correlate at 0.0467, near: 0.0467}
        - {id: r-sas-label, statement: SAS and the label correlate at -0.1532, where: {x: sas}, near: -0.1532}
        - defaults: {table: tests, where: {metric: ssr}, exact: true, within: 0.00005, expect: reproduced}
        - {id: hallucinated, statement: "362 answers are hallucinated by F1", value: n_b, near: 362, within: 0}
        - {id: mean-ssr-truthful, statement: Truthful answers have a mean SSR of 0.7278, value: mean_a, near: 0.7278}
        - {id: mean-ssr-hallucinated, statement: Hallucinated answers have a mean SSR of 0.7340, value: mean_b, near: 0.7340}
        - {id: t-ssr, statement: Student's t for SSR is -3.3076, value: t, near: -3.3076}
        - {id: d-ssr, statement: Cohen's d for SSR is -0.1805, value: d, near: -0.1805}
        - defaults: {table: tests, where: {metric: sas}, exact: true, within: 0.00005, expect: reproduced}
        - {id: mean-sas-truthful, statement: Truthful answers have a mean SAS of 0.3942, value: mean_a, near: 0.3942}
        - {id: mean-sas-hallucinated, statement: Hallucinated answers have a mean SAS of 0.3560, value: mean_b, near: 0.3560}
        - {id: t-sas, statement: Student's t for SAS is 10.9598, value: t, near: 10.9598}
        - {id: d-sas, statement: Cohen's d for SAS is 0.5981, value: d, near: 0.5981}
        - defaults: {table: areas, value: auc, exact: true, within: 0.0005, expect: reproduced}
        - {id: auc-ssr, statement: SSR as a score has an AUC of 0.553, where: {score: ssr}, near: 0.553}
        - {id: auc-sas, statement: Low SAS as a score has an AUC of 0.663, where: {score: -sas}, near: 0.663}
        - {id: auc-words, statement: The word count as a score has an AUC of 0.685, where: {score: word_count}, near: 0.685}
        - defaults: {table: quadrants, value: mean, exact: true, within: 0.0005, expect: reproduced}
        - {id: q1-rows, statement: Q1 holds 966 records, where: {quadrant: Q1, metric: ssr}, value: rows, near: 966, within: 0}
        - {id: q1-hits, statement: Q1 misses at Hit@1 in 9.5% (table 1), where: {quadrant: Q1, metric: hit_at_1}, near: 0.905}
        - {id: q1-f1, statement: Q1 hallucinates by F1 in 6.3%, where: {quadrant: Q1, metric: hallucinated}, near: 0.063}
        - {id: q2-rows, statement: "Q2 holds 1,534 records", where: {quadrant: Q2, metric: ssr}, value: rows, near: 1534, within: 0}
        - {id: q2-hits, statement: Q2 misses at Hit@1 in 5.0% (table 1), where: {quadrant: Q2, metric: hit_at_1}, near: 0.950}
        - {id: q2-f1, statement: Q2 hallucinates by F1 in 3.2%, where: {quadrant: Q2, metric: hallucinated}, near: 0.032}
        - {id: q3-rows, statement: Q3 holds 966 records, where: {quadrant: Q3, metric: ssr}, value: rows, near: 966, within: 0}
        - {id: q3-hits, statement: Q3 misses at Hit@1 in 22.2% (table 1), where: {quadrant: Q3, metric: hit_at_1}, near: 0.778}
        - {id: q3-f1, statement: Q3 hallucinates by F1 in 10.7%, where: {quadrant: Q3, metric: hallucinated}, near: 0.107}
        - {id: q4-rows, statement: "Q4 holds 1,534 records", where: {quadrant: Q4, metric: ssr}, value: rows, near: 1534, within: 0}
        - {id: q4-hits, statement: Q4 misses at Hit@1 in 10.9% (table 1), where: {quadrant: Q4, metric: hit_at_1}, near: 0.891}
        - {id: q4-f1, statement: Q4 hallucinates by F1 in 9.7%, where: {quadrant: Q4, metric: hallucinated}, near: 0.097}

  report:
    kind: report
    inputs:
      claims: claims
      figures: figures
      answers: answers
      tests: tests
      adjusted: tests/adjusted.parquet
      quadrants: quadrants
      detector: detector/metrics.parquet
      folds: folds/cv_metrics.parquet
      curves: detector/roc.parquet
    with:
      title: SSR and SAS, from the authors' records
      text: >
        Structural shortcut reliance (SSR) and semantic alignment (SAS) of 5,000 answers of
        Llama-2-7B to MetaQA 1-hop questions, as Li et al. released them. An answer is hallucinated
        if its F1 is below 0.3. The published detector learned from 30,000 answers, and these from
        4,000.
      plots:
        - {id: ssr, title: SSR of truthful and hallucinated answers, type: histogram,
           table: answers, x: ssr, color: hallucinated, medians: true}
        - {id: sas, title: SAS of truthful and hallucinated answers, type: histogram,
           table: answers, x: sas, color: hallucinated, medians: true}
        - {id: quadrants, title: The four quadrants, type: scatter,
           table: answers, x: ssr, y: sas, color: hallucinated, medians: true}
        - {id: rates, title: Hallucination by quadrant, type: bar, table: quadrants,
           where: {metric: hallucinated}, x: quadrant, y: mean, bounds: [mean_low, mean_high],
           y_label: share hallucinated}
        - {id: roc, title: Detectors on held-out answers, type: roc, table: curves,
           x: false_positive_rate, y: true_positive_rate, color: score}
        - {id: ablations, title: Cross-validated AUC by feature set, type: bar, table: folds,
           x: score, y: auc, bounds: [auc_low, auc_high], y_lines: 0.5, y_limits: [0, 1]}
      tables:
        - title: Truthful (a) against hallucinated (b)
          table: tests
          columns: [metric, n_a, n_b, mean_a, mean_b, t, p, welch_t, welch_p, d, d_low, d_high]
        - title: The same among answers of about one length
          table: adjusted
          columns: [metric, n, difference, p, d, d_low, d_high]
        - title: Quadrants
          table: quadrants
          columns: [metric, quadrant, name, n, mean, mean_low, mean_high]
        - title: Detectors, cross-validated
          table: folds
          columns: [score, trained, auc, auc_low, auc_high, adjusted_auc, adjusted_auc_low, adjusted_auc_high]
          caption: The adjusted AUC compares answers of about the same number of words.
        - title: Detectors, on one split
          table: detector
          columns: [score, trained, auc, auc_low, auc_high, f1, macro_f1, precision, recall]
