# The path-compression study on a graph of your own. Only the graph stage and the sizes change.
#
#   ./x run pipelines/examples/real-graph.yaml --set file=email-Eu-core.txt
#
# The sizes suit email-Eu-core, the mail between the members of a research institution (Leskovec et
# al., 2007; Yin et al., 2017): https://snap.stanford.edu/data/email-Eu-core.html
study: real-graph
include: ../path-compression.yaml

params:
  file: null                          # an edge list, CSV, TSV, GML or Parquet file, gzipped or not
  directed: true
  sample: 20000                       # of its millions of shortest paths
  train_ratio: 1
  max_test: 500
  model: {width: 64, layers: 2, heads: 2, kv_heads: null, head_size: null}
  epochs: 16
  enforce: false                      # the verdicts on another graph are not known

profiles:
  smoke: {sample: 300}
  paper: {sample: null}

stages:
  graph:
    kind: graph.load
    inputs: {file: {path: "${file}"}}
    with: {directed: "${directed}"}
