"""Times `paths.shortest` beside networkx and igraph: all shortest paths of a 1,000-node SBM.

The graph is the row of table 3 of Dai et al. that has the fewest paths. Waymark is timed as a whole
`waymark run`: planning, reading the graph, listing the paths, and writing, hashing and storing
them as zstd Parquet. The peers are timed on listing alone. They have the graph in memory, make each
source's paths as Python lists, count them and drop them, with the cycle collector off.

The peers have one thread, so the targets are for Waymark on one thread. Every run must find the
same number of paths, and the paths from some sources are compared one by one.

Exits 1 unless Waymark is 30 times as fast as networkx, and twice as fast as igraph.
"""

import gc
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import igraph  # type: ignore[import-not-found, import-untyped, unused-ignore]
import networkx as nx  # type: ignore[import-not-found, import-untyped, unused-ignore]
import pyarrow.parquet as pq
from common import (
    CORES,
    Cost,
    Study,
    Targets,
    header,
    interleaved,
    median,
    options,
    positive,
    ratio,
    require,
    row,
    stage,
    timed,
)

COMPARED_SOURCES = 20

# The paths from one source, among them the one of no steps, which Waymark does not list.
Lister = Callable[[int], Sequence[list[int]]]


def peers(nodes: int, edges: list[tuple[int, int]]) -> dict[str, tuple[Lister, float]]:
    """Each peer, and its target. Both search once a source, not once a pair."""
    graph = nx.DiGraph(edges)
    graph.add_nodes_from(range(nodes))

    def with_networkx(source: int) -> list[list[int]]:
        found = nx.single_source_all_shortest_paths(graph, source)
        return [path for _, paths in found for path in paths]

    with_igraph = igraph.Graph(nodes, edges, directed=True).get_all_shortest_paths
    return {
        f"networkx {nx.__version__}": (with_networkx, 30),
        f"igraph {igraph.__version__}": (with_igraph, 2),
    }


def compare_paths(file: Path, nodes: int, name: str, lister: Lister) -> None:
    sources = list(range(0, nodes, max(1, nodes // COMPARED_SOURCES)))
    ours = pq.read_table(file, filters=[("source", "in", sources)])["nodes"].to_pylist()
    theirs = [path for source in sources for path in lister(source) if len(path) > 1]
    require(sorted(ours) == sorted(theirs), f"{name} lists other paths")


def time_peer(nodes: int, paths: int, name: str, lister: Lister) -> Cost:
    gc.disable()
    cost, found = timed(lambda: sum(len(lister(source)) - 1 for source in range(nodes)))
    gc.enable()
    require(found == paths, f"{name} lists {found} paths, and Waymark {paths}")
    return cost


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--nodes", type=positive, default=1000)
    parser.add_argument("--communities", type=positive, default=100)
    parser.add_argument("--p-in", type=float, default=0.1)
    parser.add_argument("--p-out", type=float, default=0.01)
    args = parser.parse_args()
    sbm = {name: getattr(args, name) for name in ("nodes", "communities", "p_in", "p_out")}
    stages = {
        "graph": stage("graph.sbm", {}, **sbm),
        "paths": stage("paths.shortest", {"graph": "graph"}),
    }

    with tempfile.TemporaryDirectory() as folder:
        study = Study(args.waymark, Path(folder, "first"), stages)
        study.run()
        file = study.path("paths/paths.parquet")
        paths, size = pq.read_metadata(file).num_rows, file.stat().st_size
        edges = [(edge["source"], edge["target"]) for edge in study.rows("graph/edges.parquet")]
        others = peers(args.nodes, edges)

        def with_waymark(threads: int) -> Cost:
            # A store that already held these bytes would be spared the work of keeping them.
            with tempfile.TemporaryDirectory() as fresh:
                study = Study(args.waymark, Path(fresh), stages)
                study.run("graph")
                cost = study.run(threads=threads)
                same = study.path("paths/paths.parquet").read_bytes() == file.read_bytes()
            require(same, "two runs of Waymark differ")
            return cost

        sides = {"Waymark": partial(with_waymark, 1), "wide": partial(with_waymark, CORES)}
        for name, (lister, _) in others.items():
            compare_paths(file, args.nodes, name, lister)
            sides[name] = partial(time_peer, args.nodes, paths, name, lister)
        costs = {name: median(runs) for name, runs in interleaved(sides, args.repeats).items()}

    print(
        f"All {paths:,} shortest paths among {args.nodes:,} nodes and {len(edges):,} edges", end=" "
    )
    print(
        f"({size / 1e6:.0f} MB of Parquet); medians of {args.repeats}. In brackets, by CPU time.\n"
    )
    header("lister", "time", "Waymark's lead", "target", f"its lead on {CORES} threads")
    ours, wide, targets = costs["Waymark"], costs["wide"], Targets()
    row("Waymark, one thread", ours, "", "", "")
    row(f"Waymark, {CORES} threads", wide, "", "", "")
    for name, (_, target) in others.items():
        verdict = targets.at_least(name, costs[name].wall / ours.wall, target)
        row(name, costs[name], ratio(costs[name], ours), verdict, ratio(costs[name], wide))
    targets.finish()


if __name__ == "__main__":
    main()
