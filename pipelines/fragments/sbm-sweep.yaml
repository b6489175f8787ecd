# The values over which the paper varies its graphs (table 3 and appendix E), and their
# counterparts on small graphs. The studies that include this share the models of equal settings.
include: small-sbm-paths.yaml

params:
  k: {few: 2, some: 5, many: 10}      # communities
  inside: {low: 0.1, mid: 0.3, high: 0.6}
  between: {low: 0.08, mid: 0.12, high: 0.16}
  marks: [1, 7, "${epochs}"]          # the epochs of table 3

profiles:
  paper:
    k: {few: 10, some: 50, many: 100}
    between: {low: 0.01, mid: 0.02, high: 0.03}
