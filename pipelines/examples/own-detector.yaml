# A detector of your own in the contest of detection.yaml. It is any stage that writes `id` and a
# score. This one suspects an answer that is not the name of an entity in its prompt.
# With `--store pipelines/.waymark`, it reuses that study's answers.
study: own-detector
include: ../detection.yaml
params: {own_scores: [unlisted]}

stages:
  unlisted:
    kind: table.sql
    inputs: {texts: score/texts.parquet, contexts: context/contexts.parquet}
    with: {query: "select id, not list_contains(heads || tails, answer) as unlisted from texts join contexts using (id) order by id"}
  entries: {inputs: {unlisted: unlisted}}
