"""What the benchmarks share: running each side, measuring it, and judging the result."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

BENCHES = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

# What `waymark-worker` asks of glibc, so that a PyTorch peer can have the same.
WORKER_ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1),
}

# The two sizes of pipelines/fragments/path-task.yaml: the graph, and the model that learns it.
GRAPHS = {
    "default": {"nodes": 100, "communities": 10, "p_in": 0.3, "p_out": 0.04},
    "paper": {"nodes": 1000, "communities": 100, "p_in": 0.1, "p_out": 0.02},
}
MODELS = {
    "default": {"width": 96, "layers": 4, "heads": 3, "lr": 2e-3},
    "paper": {"width": 512, "layers": 6, "heads": 16, "kv_heads": 8, "head_size": 64, "lr": 5e-4},
}

Key = TypeVar("Key")
Result = TypeVar("Result")


@dataclass
class Cost:
    """Seconds by the clock and on all cores together, and the peak resident memory in MB."""

    wall: float
    cpu: float
    peak: float = 0.0

    def __str__(self) -> str:
        return f"{self.wall:.2f} s ({self.cpu:.2f})"

    def __sub__(self, other: "Cost") -> "Cost":
        longer = self.wall > other.wall and self.cpu > other.cpu
        require(longer, "the work is too short to tell from start-up")
        return Cost(self.wall - other.wall, self.cpu - other.cpu, self.peak)


def median(costs: Iterable[Cost]) -> Cost:
    fields = zip(*((cost.wall, cost.cpu, cost.peak) for cost in costs), strict=True)
    return Cost(*map(statistics.median, fields))


def timed(work: Callable[[], Result]) -> tuple[Cost, Result]:
    """Times work that is done in this process."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return Cost(time.perf_counter() - wall, time.process_time() - cpu), result


def call(*command: str | Path, variables: Mapping[str, str] | None = None) -> tuple[Cost, str]:
    """Runs a command, and gives its cost and what it printed. A failure ends the benchmark.

    The peak is that of its largest process, and never less than this process's own memory.
    """
    environment = {**os.environ, **(variables or {})}
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, env=environment, stdout=printed, stderr=errors)
        _, status, used = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        printed.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            said = errors.read()[-4000:].decode(errors="replace")
            sys.exit(f"{' '.join(map(str, command))} failed:\n{said}")
        peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return Cost(wall, used.ru_utime + used.ru_stime, peak), printed.read().decode()


def peer_command(name: str, arguments: Mapping[str, object]) -> list[str]:
    python = os.environ.get("WAYMARK_PYTHON")
    if not python:
        sys.exit("WAYMARK_PYTHON must name a Python with PyTorch; `./x python` installs one")
    return [python, str(BENCHES / "peers" / f"{name}.py"), json.dumps(arguments, default=str)]


def peer_variables(threads: int) -> dict[str, str]:
    pools = {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "MKL", "RAYON")}
    return {**pools, **WORKER_ALLOCATOR, "HF_HUB_OFFLINE": "1"}


def peer(name: str, threads: int, **arguments: object) -> tuple[Cost, Any]:
    """Runs peers/NAME.py in the Python that has PyTorch, with the worker's allocator settings.

    It gets `arguments` as one JSON object, and its last line of output is its result, as JSON.
    """
    cost, printed = call(*peer_command(name, arguments), variables=peer_variables(threads))
    return cost, json.loads(printed.splitlines()[-1])


@contextlib.contextmanager
def warm_peer(
    name: str, threads: int, **arguments: object
) -> Iterator[Callable[..., tuple[Cost, Any]]]:
    """Like `peer`, for one that stays between runs and times them itself (peers/serving.py).

    Gives a function that sends it a request, and returns the cost and the result.
    """
    environment = {**os.environ, **peer_variables(threads)}
    command, pipe = peer_command(name, arguments), subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as process:

        def reply() -> list[Any]:
            assert process.stdout
            return list(json.loads(process.stdout.readline() or sys.exit(f"{name}.py failed")))

        def ask(**request: object) -> tuple[Cost, Any]:
            print(json.dumps(request, default=str), file=process.stdin, flush=True)
            wall, cpu, result = reply()
            # OpenMP's idle threads spin for 0.2 s, which would be taken from the next side.
            time.sleep(0.25)
            return Cost(wall, cpu), result

        reply()  # It has started.
        yield ask


class Study:
    """A manifest in a folder of its own, with a store beside it."""

    def __init__(
        self, waymark: Path, folder: Path, stages: Mapping[str, object], **keys: object
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.waymark, self.folder, self.manifest = waymark, folder, folder / "study.yaml"
        # JSON is YAML.
        text = json.dumps({"study": "bench", **keys, "stages": stages}, indent=2, default=str)
        self.manifest.write_text(text, encoding="utf-8")

    def call(self, command: str, *arguments: str) -> tuple[Cost, str]:
        store = self.folder / "store"
        return call(self.waymark, command, self.manifest, *arguments, "--store", store)

    def run(self, *stages: str, threads: int = CORES) -> Cost:
        """Brings these stages up to date, or all if none is named."""
        return self.call("run", *stages, "-j", str(threads))[0]

    def rerun(self, stage: str, threads: int = CORES) -> Cost:
        """Runs one stage from the start, as a whole command. Its inputs must be up to date."""
        cost, printed = self.call("run", stage, "--force", stage, "-j", str(threads), "--json")
        ran = json.loads(printed.splitlines()[-1])["ran"]
        require(ran == [stage], f"{stage} alone should have run, not {ran}")
        return cost

    def start_up(self, stage: str, threads: int) -> Cost:
        """The cost of a stage that does next to nothing, to be subtracted from another's.

        It runs twice, as the first run after a peer's can be slow, which would favour Waymark.
        """
        self.rerun(stage, threads)
        return self.rerun(stage, threads)

    def path(self, output: str) -> Path:
        return Path(self.call("path", output)[1].strip())

    def rows(self, table: str) -> list[dict[str, Any]]:
        return [json.loads(row) for row in self.call("show", table, "--json")[1].splitlines()]


def stage(kind: str, inputs: Mapping[str, object], **parameters: object) -> dict[str, object]:
    return {"kind": kind, "inputs": inputs, "with": parameters}


def on_threads(threads: int, stage: Mapping[str, object]) -> dict[str, object]:
    return {**stage, "resources": {"threads": threads}}


def path_corpus(graph: Mapping[str, object], paths: int) -> dict[str, object]:
    """The stages that give `split/train.parquet`, from this many paths at most, and `tokenizer`."""
    return {
        "graph": stage("graph.sbm", {}, **graph),
        "paths": stage("paths.shortest", {"graph": "graph"}, sample=paths),
        "split": stage("paths.split", {"paths": "paths"}),
        "tokenizer": stage("tokenizer.train", {"corpus": "split/train.parquet"}, end="END"),
    }


def pretrain(
    threads: int, corpus: object = "split/train.parquet", **parameters: object
) -> dict[str, object]:
    inputs = {"corpus": corpus, "tokenizer": "tokenizer"}
    return on_threads(threads, stage("model.pretrain", inputs, **parameters))


def interleaved(sides: Mapping[Key, Callable[[], Result]], repeats: int) -> dict[Key, list[Result]]:
    """Runs each side in turn, `repeats` times, so that a slow spell falls on all alike."""
    results: dict[Key, list[Result]] = {name: [] for name in sides}
    for _ in range(repeats):
        for name, side in sides.items():
            results[name].append(side())
    return results


def require(condition: bool, fault: str) -> None:
    """Ends a benchmark whose figures would mean nothing, as when the sides did different work."""
    if not condition:
        sys.exit(f"the comparison is void: {fault}")


def require_near(what: str, ours: float, theirs: float, share: float) -> None:
    fault = f"{what} is {ours:.6g} in Waymark and {theirs:.6g} in the peer"
    require(abs(ours - theirs) <= share * abs(ours), fault)


def header(*names: str) -> None:
    row(*names)
    print("|---" * len(names) + "|", flush=True)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


class Targets:
    """The targets that were missed so far."""

    def __init__(self) -> None:
        self.missed: list[str] = []

    def check(self, what: str, met: bool, target: str) -> str:
        """Notes a verdict, and words it for a table."""
        if not met:
            self.missed.append(what)
        return f"{target}: {'met' if met else 'MISSED'}"

    def at_least(self, what: str, ratio: float, target: float) -> str:
        return self.check(what, ratio >= target, f"{target:g}")

    def finish(self) -> None:
        """Exits 1 if any was missed."""
        if self.missed:
            sys.exit(f"a target was missed: {'; '.join(self.missed)}")


def ratio(theirs: Cost, ours: Cost) -> str:
    """How many times as long a peer takes, by the clock and then in CPU time."""
    return f"{theirs.wall / ours.wall:.2f} ({theirs.cpu / ours.cpu:.2f})"


def positive(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def options(description: str | None, repeats: int | None = 5) -> argparse.ArgumentParser:
    """A parser with `--waymark`, and with `--repeats` unless that is None."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--waymark", type=lambda text: Path(text).absolute(), required=True, help="what to time"
    )
    if repeats is not None:
        parser.add_argument("--repeats", type=positive, default=repeats, help="runs of each side")
    return parser
