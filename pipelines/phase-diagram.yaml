# Where accuracy collapses: its fall over the size of the corpus, the size of the model and the
# number of communities, under fixed and reshuffled packing. In table 3 of Dai et al. (arXiv
# 2604.03557), the graphs with more communities also have fewer paths. Here the two vary apart.
study: phase-diagram
include: fragments/path-task.yaml
replicates: {axis: seed, at_most: "${max_seeds}"}

params:
  max_seeds: 36
  nodes: 100
  structures:                         # of about equal degree
    - {name: few, communities: 3, p_in: 0.17, p_out: 0.012}
    - {name: many, communities: 20, p_in: 0.3, p_out: 0.055}
  sample: 20000
  share: {small: 0.2, medium: 0.45, large: 1}    # of the training split
  size: {small: 32, medium: 48, large: 64}       # the model's width
  packings: [fixed, reshuffled]
  max_test: 1000
  model: {layers: 2, heads: 2, kv_heads: null, head_size: null}
  batch: 4
  lr: 3e-3
  epochs: 30
  keep: 2
  table_3:                            # the fall is from the better of epochs 1 and 7 to epoch 49
    - {name: few, communities: 10, p_in: 0.3, p_out: 0.01, fall: 0.015}
    - {name: few-dense, communities: 10, p_in: 0.6, p_out: 0.01, fall: 0.002}
    - {name: some, communities: 50, p_in: 0.3, p_out: 0.01, fall: 0.091}
    - {name: some-dense, communities: 50, p_in: 0.6, p_out: 0.01, fall: 0.08}
    - {name: many, communities: 100, p_in: 0.1, p_out: 0.01, fall: 0.108}
    - {name: many-mixed, communities: 100, p_in: 0.1, p_out: 0.02, fall: 0.139}
  judge: true                         # whether claims get verdicts
  enforce: true                       # whether a changed verdict fails the run

profiles:
  smoke: {seeds: [0], nodes: 40, sample: 200, size: {small: 8, medium: 12, large: 16}, judge: false}
  paper:
    max_seeds: 12
    nodes: 1000
    structures:
      - {name: few, communities: 10, p_in: 0.1, p_out: 0.012}
      - {name: many, communities: 100, p_in: 0.1, p_out: 0.02}
    sample: 5000000
    size: {small: 256, medium: 384, large: 512}
    enforce: false

stages:
  graph:
    kind: graph.sbm
    matrix: {seed: "${seeds}", structure: "${structures}"}
    with: {nodes: "${nodes}", communities: "${structure.communities}", p_in: "${structure.p_in}", p_out: "${structure.p_out}", seed: "${seed}"}
  split:
    matrix: {train_ratio: ["${share.small}", "${share.medium}", "${share.large}"]}
  train:
    matrix: {width: ["${size.small}", "${size.medium}", "${size.large}"]}
    with: {width: "${width}"}

  # paths, tokenizer, generate and score come from the fragment.

  # Each claim reads one or two cells of the map, so only those get more seeds.
  claims:
    kind: claims
    gather: &axes [packing, seed, structure, train_ratio, width]
    inputs: {halves: score/halves.parquet}
    with:
      judge: ${judge}
      enforce: ${enforce}
      claims:
        - defaults: {where: {packing: fixed, structure: few, train_ratio: "${share.medium}", width: "${size.medium}"},
                     value: accuracy, measure: drop, held_out: half}
        - {id: corpus, statement: Accuracy falls further with a fifth of the training paths, paper: not tested,
           where: {train_ratio: "${share.small}", width: "${size.large}"}, minus: {where: {train_ratio: "${share.large}"}}, above: 0, margin: 0.05,
           expect: reproduced}
        - {id: model, statement: It falls further in a model of twice the width, paper: not tested,
           where: {width: "${size.large}"}, minus: {where: {width: "${size.small}"}}, above: 0, margin: 0.05, expect: reproduced}
        - {id: communities, statement: "With as many training paths, it falls further with many communities than with few",
           paper: 0.076 to 0.137, where: {structure: many}, minus: {where: {structure: few}}, above: 0, margin: 0.05,
           expect: [not_reproduced, inconclusive], expect_value: [-0.05, 0.06]}
        - {id: proportion, statement: It falls as far when paths and parameters grow in proportion, paper: not tested,
           minus: {where: {train_ratio: "${share.small}", width: "${size.small}"}}, near: 0, within: 0.05,
           expect: [inconclusive, not_reproduced], expect_value: [0.025, 0.099]}
        - {id: few-holds, statement: "With the paths a parameter of the paper's graphs of 10 communities, it holds although there are many",
           paper: 0.002 and 0.015, where: {structure: many, train_ratio: "${share.large}", width: "${size.small}"}, at_most: 0.05,
           expect: reproduced}
        - {id: many-falls, statement: "With the paths a parameter of its graphs of 100 communities, it falls although there are few",
           paper: 0.108 and 0.139, where: {train_ratio: "${share.large}", width: "${size.large}"}, at_least: 0.05,
           expect: [reproduced, inconclusive], expect_value: [0.049, 0.099]}
        - {id: reshuffled, statement: "There, it holds when the blocks are cut anew each epoch", paper: not tested,
           where: {packing: reshuffled, train_ratio: "${share.large}", width: "${size.large}"}, at_most: 0.02, expect: reproduced}
        - {id: reshuffled-corner, statement: It then holds even with the fewest paths and the widest model, paper: not tested,
           where: {packing: reshuffled, train_ratio: "${share.small}", width: "${size.large}"}, at_most: 0.05, expect: reproduced}

  # A row a model. As in the claims, each half of the test paths chooses the peak for the other.
  # Parameters are those of the blocks' matrices, which is all but the embeddings.
  falls:
    kind: table.sql
    gather: *axes
    inputs: {halves: score/halves.parquet, sizes: split/summary.parquet}
    with:
      params: {layers: "${model.layers}", attention: "${2 * model.head_size * (model.heads + model.kv_heads) if model.head_size else 0}"}
      query: |
        with chosen as (
          select packing, seed, structure, train_ratio, width, 1 - half as half,
            first(epoch order by accuracy desc, epoch) as peak_epoch
          from halves group by all
        ), measured as (
          select packing, seed, structure, "structure.communities" as communities, train_ratio, width, half,
            max(accuracy) filter (epoch = peak_epoch) as peak, arg_max(accuracy, epoch) as last
          from halves join chosen using (packing, seed, structure, train_ratio, width, half) group by all
        )
        select packing, communities, train_ratio, width, seed, train as paths,
          $layers * width * (coalesce(nullif($attention, 0), 4 * width) + 3 * 16 * ceil(2.8 * width / 16)) as parameters,
          avg(peak) as peak, avg(last) as last, avg(peak - last) as fall
        from measured join sizes using (seed, structure, train_ratio) group by all order by all
  # The paper's graphs, drawn only to count their shortest paths. It trains on 90% of them, and its
  # model has 22.7 million parameters.
  paper_graph:
    kind: graph.sbm
    matrix: {setting: "${table_3}"}
    with: {nodes: 1000, communities: "${setting.communities}", p_in: "${setting.p_in}", p_out: "${setting.p_out}"}
  paper_paths: {kind: paths.shortest, inputs: {graph: paper_graph}, with: {sample: 1}}
  cells:
    kind: table.sql
    gather: [setting]
    inputs: {falls: falls, paper: paper_paths/summary.parquet}
    with:
      query: |
        select packing || ', ' || communities || ' communities' as series, packing, communities, width, count(*) as seeds,
          round(avg(paths), -2) as paths, avg(paths / parameters) as paths_per_parameter, avg(peak) as peak, avg(fall) as fall
        from falls group by packing, communities, width, train_ratio
        union all by name
        select 'Dai et al., table 3' as series, setting, "setting.communities" as communities, round(0.9 * available, -5) as paths,
          0.9 * available / 22.7e6 as paths_per_parameter, "setting.fall" as fall
        from paper order by series, width, paths

  report:
    kind: report
    gather: *axes
    inputs: {claims: claims, cells: cells, metrics: score}
    with:
      title: Where accuracy collapses
      text: >-
        Every model is trained for ${epochs} epochs, so more paths also give more steps, as in the paper.
        The fall is from the peak of accuracy on held-out paths to the last epoch.
      plots:
        - {id: phases, type: scatter, title: The fall of accuracy from its peak, table: cells, x: paths_per_parameter, y: fall, color: series,
           x_log: true, x_label: training paths a parameter, y_label: fall of accuracy}
        - &map {id: falls, type: heatmap, title: The fall in each cell, table: cells, where: {packing: "${packings}"}, x: paths, y: width, color: fall, facet: series}
        - {<<: *map, id: peaks, title: The peak in each cell, color: peak, color_limits: [0, 1]}
        - {id: curves, title: Accuracy on held-out paths, table: metrics, x: epoch, y: accuracy, color: [packing, structure], facet: [width, train_ratio], band: none, y_limits: [0, 1]}
      tables:
        - {title: The paper's settings, table: cells, where: {setting: {not: null}}, columns: [setting, communities, paths, paths_per_parameter, fall]}
        - {title: The cells, table: cells, where: {packing: "${packings}"}, columns: [series, width, paths, paths_per_parameter, seeds, peak, fall], rows: 36}
