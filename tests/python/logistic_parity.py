"""Prints how far the scores of a detector's linear set are from scikit-learn's.

The arguments are the detector's split.parquet and its penalty. The set `all` is `state` and `x`.
"""

import sys

import numpy as np
import pyarrow.parquet as pq
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

rows = pq.read_table(sys.argv[1], partitioning=None).to_pylist()
x = np.array([[*row["state"], row["x"]] for row in rows], dtype=float)
y, part, ours = (np.array([row[name] for row in rows]) for name in ("bad", "part", "score_all"))
train = part == "train"
x = np.nan_to_num(StandardScaler().fit(x[train]).transform(x))
peer = LogisticRegression(
    C=1 / float(sys.argv[2]), class_weight="balanced", solver="newton-cholesky", tol=1e-12
)
print(np.abs(peer.fit(x[train], y[train]).predict_proba(x)[:, 1] - ours).max())
