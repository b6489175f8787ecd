# Path compression on real text (Dai et al., arXiv 2604.03557, appendix D and figure 9).
#
# A model learns Wikipedia documents from scratch and continues the names of frequent entities.
# The entities that it brings in are scored against the documents' own knowledge graph.
# See docs/studies/language.md.
study: docred
include: fragments/text-model.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  documents: 250
  entities: 500
  directed: true
  vocabulary: 1536
  training: {epochs: 24, keep: [2, 4, 6, 8, 12, 16, 20], batch: 8, lr: 3.0e-3}
  # The first third of training ends at `early`, and the last starts at `late`.
  early: 8
  late: 16

profiles:
  smoke:
    documents: 12
    entities: 30
    early: 1
    late: 2
  # The paper's model, on all the documents that are pinned. Its batch of 2,048 blocks would
  # hold nearly the whole corpus.
  paper:
    documents: null
    vocabulary: 8192
    training: {epochs: 48, keep: 1, batch: 32, lr: 5.0e-4}
    early: 16
    late: 32

stages:
  # The 1,000 development and test documents of Re-DocRED, and the graph of their relations.
  files:
    kind: data.fetch
    inputs: {checksums: {path: ../data/checksums/docred.sha256}}
    with: {url: "https://raw.githubusercontent.com/tonytan48/Re-DocRED/ccfb54f/data/", local: docred}
  docred:
    kind: data.docred
    inputs: {source: files}
    with: {min_documents: 5, max_frequent: "${entities}"}
  graph:
    kind: graph.load
    inputs: {file: docred/relations.parquet}
    with: {source: source, target: target, directed: "${directed}"}

  # The fragment's model is trained on a sample of them, until it overfits.
  corpus:
    kind: text.split
    matrix: {seed: "${seeds}"}
    inputs: {corpus: docred}
    with: {sample: "${documents}", validation: 0.1, seed: "${seed}"}

  # Each checkpoint continues the name of each entity that is in more than four documents. Greedy
  # text mentions few of them, so the steps of all temperatures are scored together.
  generate:
    inputs: {prompts: docred/frequent.parquet}
  score:
    kind: story.score
    gather: [temperature]
    inputs: {graph: graph, entities: docred/frequent.parquet, texts: generate}

  # The same measure on the documents themselves, which do not follow the graph edge by edge.
  reference:
    kind: story.score
    inputs: {graph: graph, entities: docred/frequent.parquet, texts: docred}

  # The paper shows a curve and states no figures. The margin is the least fall that the stories count.
  claims:
    kind: claims
    gather: [seed]
    inputs: {metrics: score, losses: pretrain/checkpoints.parquet}
    with:
      judge: "${judge}"
      enforce: "${enforce}"
      claims:
        - {id: overfits, statement: "The model overfits, so that its validation loss ends above its lowest.", paper: assumed,
           table: losses, value: validation_loss, measure: last, minus: {measure: min}, at_least: 0.1, expect: reproduced}
        - defaults: {table: metrics, where: {epoch: {at_most: "${early}"}}, value: ratio, measure: mean, above: 0, margin: 0.02}
        - {id: learns-graph, statement: "In the first third of training, the ratio is above that of the same steps shuffled.",
           paper: knowledge is well organised, minus: {value: shuffled_ratio},
           expect: [reproduced, inconclusive], expect_value: [-0.002, 0.034]}
        - {id: higher-before-overfitting, statement: The ratio is higher in the first third of training than in the last.,
           paper: significantly higher, minus: {where: {epoch: {at_least: "${late}"}}},
           expect: [reproduced, inconclusive], expect_value: [-0.01, 0.1]}

  report:
    kind: report
    gather: [seed]
    inputs:
      claims: claims
      metrics: score
      losses: pretrain/checkpoints.parquet
      reference: reference
    with:
      title: Path compression on DocRED
      text: >-
        A model learns Re-DocRED documents from scratch, and then continues the names of frequent
        entities. The uncompressed ratio is 1 if every entity that it brings in is one relation from
        the last. Steps with no path in the graph are left out of it, and plotted apart.
      plots:
        - id: ratio
          title: Uncompressed ratio (figure 9)
          table: metrics
          x: epoch
          y: [ratio, shuffled_ratio, chance_ratio]
          y_label: uncompressed ratio
          band: range
          caption: Bands span the seeds.
        - id: steps
          title: Steps that are edges, and steps that have no path
          table: metrics
          x: epoch
          y: [edge_share, chance_edge_share, unreachable_share, chance_unreachable_share]
          y_label: share of steps
          band: range
        - id: loss
          title: Training and validation loss
          table: losses
          x: epoch
          y: [loss, validation_loss]
          band: range
      tables:
        - title: The documents themselves
          table: reference
          columns: [texts, steps, ratio, shuffled_ratio, chance_ratio, edge_share, unreachable_share]
