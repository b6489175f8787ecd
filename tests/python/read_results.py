"""Reads every table of a study with pyarrow, and prints its rows as JSON."""

import json
import sys
from pathlib import Path

import pyarrow.dataset as ds
import pyarrow.parquet as pq

results = Path(sys.argv[1])
tables = {}
for path in sorted(results.rglob("*.parquet")):
    table = pq.ParquetFile(path).read()
    table.validate(full=True)
    tables[str(path.relative_to(results))] = table.to_pylist()

# A sweep is one Hive-partitioned data set.
files = [str(path) for path in results.glob("sbm/*/summary.parquet")]
sweep = ds.dataset(files, partitioning="hive", partition_base_dir=str(results / "sbm"))
print(json.dumps({"tables": tables, "seeds": sorted(sweep.to_table()["seed"].to_pylist())}))
