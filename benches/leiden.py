"""Times `graph.leiden` beside igraph's Leiden on two graphs of a million edges.

Both make one search of two passes (igraph's default) on one thread, for each seed in turn.
Waymark is timed as a whole `waymark run`: planning, reading the graph from Parquet, the search,
and writing and storing its tables. igraph is timed on `community_leiden` alone, with the graph
already in memory. igraph computes the modularity of both partitions.

Exits 1 if Waymark takes more CPU time, or if its modularity is lower by more than 0.002.
"""

import bisect
import itertools
import random
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import igraph  # type: ignore[import-not-found, import-untyped, unused-ignore]
from common import Study, options, stage, timed

PASSES = 2
EQUAL_QUALITY = 0.002
MEAN_DEGREE = 20


@dataclass
class Search:
    """The cost and the quality of one search."""

    wall: float
    cpu: float
    modularity: float


def planted(edges: int, mixing: float, heavy_tailed: bool) -> igraph.Graph:
    """A graph with communities, in which the share `mixing` of the edges ignores them."""
    draw = random.Random(0)

    def spread(shape: float) -> float:
        return min(draw.paretovariate(shape), 100.0) if heavy_tailed else 1.0

    nodes = 2 * edges // MEAN_DEGREE
    blocks: list[range] = []
    while len(blocks) < nodes:
        size = round((100 if heavy_tailed else 1000) * spread(1.2))
        block = range(len(blocks), min(nodes, len(blocks) + size))
        blocks += [block] * len(block)
    pull = [0.0, *itertools.accumulate(spread(1.5) for _ in range(nodes))]

    def pick(among: range) -> int:
        return bisect.bisect(pull, draw.uniform(pull[among.start], pull[among.stop])) - 1

    pairs: set[tuple[int, int]] = set()
    while len(pairs) < edges:
        one = pick(range(nodes))
        other = pick(range(nodes) if draw.random() < mixing else blocks[one])
        if one != other:
            pairs.add((min(one, other), max(one, other)))
    graph = igraph.Graph(sorted(pairs))
    # An edge list cannot hold a node with no edge.
    graph.delete_vertices(graph.vs.select(_degree=0))
    return graph


def with_waymark(waymark: Path, folder: Path, graph: igraph.Graph, seed: int) -> Search:
    stages = {
        "graph": stage("graph.load", {"file": {"path": "edges.txt"}}, directed=False),
        "groups": stage(
            "graph.leiden", {"graph": "graph"}, restarts=1, iterations=PASSES, seed=seed
        ),
    }
    study = Study(waymark, folder, stages)
    study.run("graph")
    cost = study.run(threads=1)
    membership = [node["community"] for node in study.rows("groups/membership.parquet")]
    return Search(cost.wall, cost.cpu, graph.modularity(membership))


def with_igraph(graph: igraph.Graph) -> Search:
    # By default igraph calls back into Python for each random number, which would slow it unfairly.
    igraph.set_random_number_generator(None)
    cost, found = timed(lambda: graph.community_leiden("modularity", n_iterations=PASSES))
    return Search(cost.wall, cost.cpu, graph.modularity(found))


def summary(searches: list[Search]) -> Search:
    return Search(
        statistics.median(search.wall for search in searches),
        statistics.median(search.cpu for search in searches),
        statistics.mean(search.modularity for search in searches),
    )


def compare(waymark: Path, graph: igraph.Graph, seeds: int) -> tuple[Search, Search]:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        graph.write_edgelist(str(Path(folder, "edges.txt")))
        for seed in range(seeds):
            ours.append(with_waymark(waymark, Path(folder), graph, seed))
            theirs.append(with_igraph(graph))
    return summary(ours), summary(theirs)


def main() -> int:
    parser = options(__doc__, repeats=None)
    parser.add_argument("--edges", type=int, default=1_000_000)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    print(f"Leiden on {args.edges:,} edges, beside igraph {igraph.__version__}.")
    print(f"Median seconds and mean modularity of {args.seeds} searches.\n")
    print(
        "| graph | Waymark CPU (wall) | igraph CPU (wall) | igraph / Waymark, CPU "
        "| Waymark modularity | igraph modularity |\n|---|---|---|---|---|---|"
    )
    met = True
    for name, heavy_tailed in [("equal blocks", False), ("heavy-tailed", True)]:
        ours, theirs = compare(args.waymark, planted(args.edges, 0.3, heavy_tailed), args.seeds)
        print(
            f"| {name} | {ours.cpu:.2f} ({ours.wall:.2f}) | {theirs.cpu:.2f} ({theirs.wall:.2f}) "
            f"| {theirs.cpu / ours.cpu:.2f} | {ours.modularity:.4f} | {theirs.modularity:.4f} |",
            flush=True,
        )
        met &= ours.cpu <= theirs.cpu and ours.modularity >= theirs.modularity - EQUAL_QUALITY
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
