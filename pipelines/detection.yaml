# Beyond Li et al.: which detector of hallucination to use, whether attention causes it, and whether
# SSR and SAS see an answer that comes from memory.
#
# Each question has a fragment, with its claims. The answers and the data.fetch stages are those of
# ssr-sas.yaml, so the two studies share them in the store. See docs/studies/detection.md.
study: detection
include:
  - fragments/ssr-sas-answers.yaml
  - fragments/detector-contest.yaml
  - fragments/knockouts.yaml
  - fragments/planted-facts.yaml
  - fragments/reuse-detection.yaml

replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  max_seeds: 36                       # of the path models, which path-reuse.yaml trains too
  judge: true                         # whether claims get verdicts
  enforce: true                       # whether a changed verdict fails the run
  # Detectors learn on `retrieved`, and are then tried on this. No prompt is built from a gold answer.
  transfer: {name: transfer, set: cwq, sample: "${transfer_questions}", retrieve: question, order: ranked,
             relations: [], model: "${model}"}
  transfer_questions: 300
  settings: ["${retrieved}", "${transfer}"]
  detected: "${settings}"

profiles:
  smoke: {judge: false, retrieved_questions: 12, transfer_questions: 4}
  paper: {max_seeds: 6, enforce: false, transfer_questions: 900, settings: ["${retrieved}", "${transfer}"], detected: "${settings}"}

stages:
  report:
    kind: report
    gather: [setting, ratio, seed]
    inputs:
      claims_1: contest_claims
      claims_2: knockout_claims
      claims_3: planted_claims
      claims_4: reuse_claims
      totals: score/summary.parquet
      contest: contest/cv_metrics.parquet
      transfer: transfer_areas/auc.parquet
      knockouts: knockout_rates
      planted: planted_sources
      planted_areas: planted_areas/auc.parquet
      reuse: reuse_areas/auc.parquet
    with:
      title: Detecting hallucination, and what causes it
      text: >-
        ${model.repo} answers questions from the ${triples} triples nearest to each. An answer is
        hallucinated if its F1 is below 0.3. All detectors have the same answers, labels and folds.
        Those with `gold` in their names need the gold answer, and are there for comparison only.
      plots:
        - &areas {id: contest, title: AUC on MetaQA 1-hop, type: bar, table: contest, x: score, y: auc,
                  bounds: [auc_low, auc_high], y_lines: 0.5, y_limits: [0, 1]}
        - {<<: *areas, id: at-length, title: AUC among answers of about one length, y: adjusted_auc,
           bounds: [adjusted_auc_low, adjusted_auc_high]}
        - {<<: *areas, id: transfer, title: AUC of the same detectors on ComplexWebQuestions, table: transfer}
        - {id: knockouts, title: Hallucination with some triples knocked out, type: bar, table: knockouts,
           where: {metric: [none, core, control, rest]}, x: metric, y: mean, bounds: [low, high],
           x_label: knocked out, y_label: share hallucinated}
        - {id: planted, title: SAS of answers from memory and from a planted fact, type: histogram, table: planted,
           x: sas, color: source}
      tables:
        - {title: Answers, table: totals, columns: [setting, answers, hallucinated, f1, hit_at_1]}
        - {title: Detectors, table: contest,
           columns: [score, auc, auc_low, auc_high, adjusted_auc, adjusted_auc_low, adjusted_auc_high]}
        - {title: Telling memory from a planted fact, table: planted_areas, columns: [score, n, positives, auc, auc_low, auc_high]}
        - {title: Telling a reused path from one in the context, table: reuse, columns: [ratio, seed, score, n, positives, auc]}
