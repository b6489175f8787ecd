"""Lists the nodes that have the most outgoing edges."""

import os

import pyarrow.parquet as pq

edges = pq.read_table(os.environ["IN_EDGES"])
degrees = edges.group_by("source").aggregate([("target", "count")])
degrees = degrees.select(["source", "target_count"]).rename_columns(["node", "degree"])
hubs = degrees.sort_by([("degree", "descending"), ("node", "ascending")])
pq.write_table(hubs.slice(0, int(os.environ["WITH_TOP"])), f"{os.environ['OUT']}/hubs.parquet")
