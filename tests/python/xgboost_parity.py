"""Trains XGBoost on the split of a `detector.train` stage, and prints how far apart they are.

Its arguments are the stage's folder, its `subsample` and `bins`, and a number of seeds.
For each feature set it gives the stage's AUC minus XGBoost's mean, the greatest gap in a
training row's score, and the relative gap in the training loss.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import xgboost
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight

stage, subsample = Path(sys.argv[1]), float(sys.argv[2])
bins, seeds = int(sys.argv[3]), int(sys.argv[4])
detector = json.loads((stage / "detector.json").read_text())
split = pq.read_table(stage / "split.parquet")
ours = {row["score"]: row["auc"] for row in pq.read_table(stage / "metrics.parquet").to_pylist()}
label = split[detector["label"]].to_numpy()
train, test = (split["part"].to_numpy() == part for part in ("train", "test"))
weights = compute_sample_weight("balanced", label[train])

found = {}
for name, columns in detector["features"].items():
    features = np.array([split[column].to_numpy() for column in columns], float).T
    theirs = []
    for seed in range(seeds):
        model = xgboost.XGBClassifier(
            n_estimators=200,
            max_depth=5,
            learning_rate=0.1,
            subsample=subsample,
            max_bin=bins,
            random_state=seed,
            n_jobs=1,
        )
        model.fit(features[train], label[train], sample_weight=weights)
        scores = model.predict_proba(features)[:, 1]
        theirs.append(roc_auc_score(label[test], scores[test]))
    pair = split[f"score_{name}"].to_numpy()[train], scores[train]
    losses = [log_loss(label[train], own, sample_weight=weights) for own in pair]
    found[name] = {
        "auc": ours[name] - float(np.mean(theirs)),
        "training": float(np.abs(pair[0] - pair[1]).max()),
        "loss": losses[0] / losses[1] - 1,
    }
print(json.dumps(found))
