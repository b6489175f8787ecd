# The values over which the paper varies its graphs (table 3 and appendix E), and their
# counterparts on 100 nodes. Those keep p_in, the ratios of p_out, and about the share of a node's
# edges that leave its community. The studies that include this share the models of equal settings.
include: small-sbm-paths.yaml

params:
  nodes: 100
  k: {few: 3, some: 10, many: 20}     # communities
  inside: {low: 0.1, mid: 0.3, high: 0.6}
  between: {low: 0.03, mid: 0.06, high: 0.09}
  max_test: 2000
  marks: [1, 7, "${epochs}"]          # the epochs of table 3

profiles:
  smoke: {seeds: [0], nodes: 24, k: {few: 2, some: 5, many: 10}, between: {low: 0.08, mid: 0.12, high: 0.16}}
  paper:
    k: {few: 10, some: 50, many: 100}
    between: {low: 0.01, mid: 0.02, high: 0.03}
