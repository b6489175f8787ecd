# Path compression in language (Dai et al., arXiv 2604.03557, section 6.1 and figure 7).
#
# Paths through a graph of people are told as stories, and models learn the stories from scratch.
# Given a name, a model tells a story of its own. If it brings in people who are several edges
# apart one after the other, it has compressed a path. See docs/studies/language.md.
study: stories
include: fragments/text-model.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  graph: {people: 100, communities: 5, p_in: 0.1, p_out: 0.025}
  stories: 2000
  # For a real model: --set provider=gemini --set model=gemini-3.5-flash-lite
  provider: template
  model: null
  base_url: null
  requests_per_minute: null
  max_requests: null
  batches: false                      # Gemini's Batch API, at half the price
  drop_unfaithful: false
  depths: [2, 4, 6]
  max_seeds: "${12 if provider == 'template' else none}"    # no seed is added where its stories cost money

profiles:
  smoke:
    graph: {people: 20, communities: 2, p_in: 0.3, p_out: 0.05}
    stories: 60
    depths: [1, 2, 3]
  # The paper gives no count of stories, vocabulary or middle depth. One paid request a story, for
  # each of three seeds. A run stops after `max_requests` a seed, with its replies kept: read them,
  # see the cost of the rest with `plan`, and raise it. The paper's model, gemini-2.5-flash-lite, is
  # reported to be closed to new projects.
  paper:
    graph: {people: 500, communities: 25, p_in: 0.1, p_out: 0.01}
    stories: 100000
    provider: gemini
    model: gemini-3.5-flash-lite
    max_requests: 200
    vocabulary: 16384
    depths: [6, 12, 24]
    training: {epochs: 50, keep: 1, batch: 2048, lr: 5.0e-4}

stages:
  # A directed graph with communities. Each node is a person, and each edge one of 40 relations.
  graph:
    kind: graph.sbm
    matrix: {seed: "${seeds}"}
    with:
      nodes: "${graph.people}"
      communities: "${graph.communities}"
      p_in: "${graph.p_in}"
      p_out: "${graph.p_out}"
      seed: "${seed}"
  cast:
    kind: story.cast
    inputs:
      graph: graph
      first_names: {path: ../data/stories/first-names.txt}
      last_names: {path: ../data/stories/last-names.txt}
      relations: {path: ../data/stories/relations.txt}
    with: {seed: "${seed}"}

  # One story for each path in a uniform sample of the shortest paths.
  paths:
    kind: paths.shortest
    inputs: {graph: graph}
    with: {min_hops: 2, sample: "${stories}", seed: "${seed}"}
  outlines:
    kind: story.outline
    inputs: {paths: paths, people: cast, ties: cast/ties.parquet}
  stories:
    kind: llm.generate
    inputs: {table: outlines, template: {path: ../data/stories/story.jinja}}
    with:
      provider: "${provider}"
      model: "${model}"
      base_url: "${base_url}"
      prompt: >-
        These people are linked in a chain: {{ outline }}.
        Write a story of 80 words about them that follows the chain.
      max_tokens: 400
      seed: "${seed}"
      requests_per_minute: "${requests_per_minute}"
      max_requests: "${max_requests}"
      batch: "${batches}"

  # A story that strays from its path would itself teach a false edge, so they are counted.
  faithfulness:
    kind: story.faithfulness
    inputs: {stories: stories, people: cast}
    with: {drop: "${drop_unfaithful}"}
  corpus:
    kind: text.split
    inputs: {corpus: faithfulness}
    with: {validation: 0.05, seed: "${seed}"}

  # The fragment's model, at three depths. Fixed blocks show it each story after the same neighbour
  # in every epoch, so a control that the paper lacks packs the stories anew each time.
  pretrain:
    matrix:
      net:
        - {name: shallow, layers: "${depths.0}", packing: fixed}
        - {name: middle, layers: "${depths.1}", packing: fixed}
        - {name: deep, layers: "${depths.2}", packing: fixed}
        - {name: reshuffled, layers: "${depths.1}", packing: reshuffled}
    with: {layers: "${net.layers}", packing: "${net.packing}"}

  # Each checkpoint continues each person's name. The people that it brings in, in order of first
  # mention, are a walk, whose uncompressed ratio is its steps over their true distances.
  generate:
    inputs: {prompts: cast}
  score:
    kind: story.score
    inputs: {graph: graph, entities: cast, texts: generate}

  # One curve a seed and model, one a seed and temperature, and one a seed: the mean over the other settings.
  by_net:
    kind: table.summary
    gather: [seed, net, temperature]
    inputs: {table: score}
    with: {by: [seed, net, net.layers, net.packing, epoch], values: ratio}
  by_temperature: &fixed
    kind: table.summary
    gather: [seed, net, temperature]
    inputs: {table: score}
    with: {where: {net.packing: fixed}, by: [seed, temperature, epoch], values: [ratio, chance_ratio]}
  overall: {<<: *fixed, with: {where: {net.packing: fixed}, by: [seed, epoch], values: [ratio, chance_ratio]}}

  # The paper shows curves and states no figures. "Early" is taken as the first half of training,
  # and "lower" as by 0.02 or more. A peak is chosen on the stories of one temperature, and measured
  # on those of the others. After one epoch a greedy story may name nobody, and so have no ratio.
  claims:
    kind: claims
    gather: [seed, net, temperature]
    inputs: {overall: overall, by_temperature: by_temperature, metrics: score}
    with:
      judge: "${judge}"
      enforce: "${enforce}"
      claims:
        - {id: peaks-early, statement: The ratio peaks in the first half of training., paper: at an early stage,
           table: overall, where: {metric: ratio}, value: mean, measure: peak_share, at_most: 0.5, expect: reproduced}
        - defaults: {table: by_temperature, where: {metric: ratio, epoch: {above: 1}}, value: mean, held_out: temperature}
        - {id: learns-graph, statement: "At its peak, the uncompressed ratio is well above chance.",
           paper: assumed, measure: max, minus: {where: {metric: chance_ratio}}, at_least: 0.1, expect: reproduced}
        - {id: settles-lower, statement: The ratio ends below its peak.,
           paper: stabilises below the peak, measure: drop, at_least: 0.02, expect: [reproduced, inconclusive], expect_value: [0, 0.2]}
        - defaults: {table: metrics, where: {epoch: {above: 1}}, value: ratio, measure: drop, held_out: temperature, at_least: 0.02,
                     paper: stabilises below the peak}
        - {id: settles-lower-shallow, statement: It does so in the shallowest model., where: {net: shallow},
           expect: [reproduced, inconclusive], expect_value: [0.01, 0.19]}
        - {id: settles-lower-middle, statement: It does so at the middle depth., where: {net: middle},
           expect: [reproduced, inconclusive], expect_value: [-0.02, 0.25]}
        - {id: settles-lower-deep, statement: It does so in the deepest model., where: {net: deep},
           expect: [reproduced, inconclusive], expect_value: [-0.01, 0.24]}
        - {id: settles-lower-reshuffled, statement: It does so at the middle depth when the stories are packed anew each epoch.,
           paper: not tested, where: {net: reshuffled}, expect: not_reproduced}

  report:
    kind: report
    gather: [seed, net, temperature]
    inputs:
      claims: claims
      metrics: score
      by_net: by_net
      overall: overall
      losses: pretrain/checkpoints.parquet
      writer: stories/summary.parquet
      faithfulness: faithfulness/summary.parquet
      stories: faithfulness/verdicts.parquet
    with:
      title: Path compression in stories
      text: >-
        Models learn ${stories} stories about ${graph.people} people from scratch, and then continue
        each person's name. The uncompressed ratio is 1 if every person that a model brings in is
        one edge from the last. The training stories were written by the provider "${provider}".
      plots:
        - id: ratio-by-depth
          title: Uncompressed ratio by depth (figure 7)
          table: by_net
          where: {net.packing: fixed}
          x: epoch
          y: mean
          y_label: uncompressed ratio
          color: net.layers
          band: range
          caption: The mean over temperatures. Bands span the seeds.
        - id: ratio-by-temperature
          title: Uncompressed ratio by temperature, in the deepest model
          table: metrics
          where: {net: deep}
          x: epoch
          y: ratio
          color: temperature
          band: range
        - id: control
          title: Uncompressed ratio by packing, at the middle depth
          table: by_net
          where: {net: [middle, reshuffled]}
          color: net.packing
          x: epoch
          y: mean
          y_label: uncompressed ratio
          band: range
        - id: chance
          title: The ratio beside its chance level
          table: overall
          x: epoch
          y: mean
          y_label: uncompressed ratio
          color: metric
          band: range
        - id: steps
          title: Steps that are edges, and steps that have no path
          table: metrics
          where: {net.packing: fixed}
          x: epoch
          y: [edge_share, chance_edge_share, unreachable_share, chance_unreachable_share]
          y_label: share of steps
          band: none
        - id: loss
          title: Training and validation loss
          table: losses
          x: epoch
          y: [loss, validation_loss]
          color: net
          band: none
      tables:
        - {title: Who wrote the stories, table: writer}
        - {title: Faithfulness of the stories, table: faithfulness}
        - {title: Some training stories, table: stories, columns: [verdict, text], rows: 5}
