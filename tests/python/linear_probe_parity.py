"""Reads a JSON list of {rows, label, penalty}, and scores a probe on each with scikit-learn.

Each value of a row's `group` is a fold.
"""

import json
import sys

from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def score(case):
    x, y, groups = ([row[key] for row in case["rows"]] for key in ("state", case["label"], "group"))
    model, metric = (
        (RidgeClassifier, accuracy_score) if isinstance(y[0], str) else (Ridge, r2_score)
    )
    probe = make_pipeline(StandardScaler(), model(alpha=case["penalty"]))
    return metric(y, cross_val_predict(probe, x, y, groups=groups, cv=LeaveOneGroupOut()))


print(json.dumps([score(case) for case in json.load(sys.stdin)]))
