"""The engine's own cost, beside DVC, Snakemake and ninja, on stages that do next to nothing.

Each tool gets the same study, written out stage by stage: chains of ten, in which each stage adds
a line to the file of the one before. Whole commands are timed, interleaved, with two jobs at once
where the tool can. Exits 1 if a target is missed.
"""

import contextlib
import hashlib
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from common import Targets, options

CHAIN = 10
SEED_TEXT = "start\n"


@dataclass
class Timing:
    seconds: float
    # If it was stopped, `seconds` is a lower bound.
    stopped: bool

    def __str__(self) -> str:
        text = f"{self.seconds * 1000:.1f} ms" if self.seconds < 1 else f"{self.seconds:.1f} s"
        return f"over {text}" if self.stopped else text


def timed(command: list[str], folder: Path, limit: float = 3600) -> Timing:
    environment = {**os.environ, "DVC_NO_ANALYTICS": "1", "DVC_SITE_CACHE_DIR": f"{folder}/.site"}
    environment.pop("WAYMARK_STORE", None)
    stopped = threading.Event()

    def stop() -> None:
        stopped.set()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)

    timer = threading.Timer(limit, stop)
    timer.start()
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        status = process.wait()
        seconds = time.perf_counter() - start
        timer.cancel()
        if status != 0 and not stopped.is_set():
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()[-2000:].decode()}")
    return Timing(seconds, stopped.is_set())


def median(timings: list[Timing]) -> Timing:
    seconds = statistics.median(timing.seconds for timing in timings)
    return Timing(seconds, any(timing.stopped for timing in timings))


def source(n: int) -> str:
    return f"out/{n - 1}" if n % CHAIN else "seed"


def script(n: int) -> str:
    return f"(cat {source(n)}; echo {n}) > out/{n}"


def content(n: int) -> str:
    return SEED_TEXT + "".join(f"{line}\n" for line in range(n - n % CHAIN, n + 1))


def waymark_study(count: int) -> str:
    def stage(n: int) -> str:
        given = f"s{n - 1}/f" if n % CHAIN else "{path: seed}"
        return (
            f"  s{n}:\n    kind: command\n    inputs: {{f: {given}}}\n"
            f'    run: (cat "$IN_F"; echo {n}) > "$OUT/f"\n'
        )

    return "study: bench\nstages:\n" + "".join(map(stage, range(count)))


def dvc_study(count: int) -> str:
    stage = "  s{0}:\n    cmd: {1}\n    deps: [{2}]\n    outs: [out/{0}]\n".format
    return "stages:\n" + "".join(stage(n, script(n), source(n)) for n in range(count))


def snakemake_study(count: int) -> str:
    rule = "rule s{0}:\n    input: {2!r}\n    output: 'out/{0}'\n    shell: {1!r}\n".format
    ends = [f"out/{n}" for n in range(CHAIN - 1, count, CHAIN)]
    rules = "".join(rule(n, script(n), source(n)) for n in range(count))
    return f"rule all:\n    input: {ends}\n{rules}"


def ninja_study(count: int) -> str:
    build = "build out/{0}: sh {2}\n  script = {1}\n".format
    builds = "".join(build(n, script(n), source(n)) for n in range(count))
    return f"rule sh\n  command = $script\n{builds}"


@dataclass
class Tool:
    name: str
    file: str
    study: Callable[[int], str]
    command: list[str]
    output: str = "out/{}"

    def prepare(self, folder: Path, count: int) -> None:
        (folder / "out").mkdir(parents=True)
        (folder / "seed").write_text(SEED_TEXT)
        (folder / self.file).write_text(self.study(count))
        if self.name == "DVC":
            timed(["dvc", "init", "--no-scm"], folder)
            timed(["dvc", "config", "core.check_update", "false"], folder)

    def finish_by_hand(self, folder: Path, count: int) -> None:
        """Leaves the state of a finished first run, for a peer that was stopped in it."""
        shutil.rmtree(folder)
        self.prepare(folder, count)
        for n in range(count):
            (folder / f"out/{n}").write_text(content(n))
        if self.name != "DVC":
            return  # Snakemake goes by times where it has no record, which only spares it work.

        def entry(path: str, text: str) -> str:
            md5 = hashlib.md5(text.encode()).hexdigest()
            cached = folder / ".dvc/cache/files/md5" / md5[:2] / md5[2:]
            cached.parent.mkdir(parents=True, exist_ok=True)
            cached.write_text(text)
            facts = f"      hash: md5\n      md5: {md5}\n      size: {len(text)}\n"
            return f"    - path: {path}\n{facts}"

        def stage(n: int) -> str:
            given = entry(source(n), content(n - 1) if n % CHAIN else SEED_TEXT)
            made = entry(f"out/{n}", content(n))
            return f"  s{n}:\n    cmd: {script(n)}\n    deps:\n{given}    outs:\n{made}"

        stages = "".join(map(stage, range(count)))
        (folder / "dvc.lock").write_text(f"schema: '2.0'\nstages:\n{stages}")

    def written(self, folder: Path, count: int) -> list[int]:
        """When each output was written, once it is known to be right."""
        paths = [folder / self.output.format(n) for n in range(count)]
        if any(path.read_text() != content(n) for n, path in enumerate(paths)):
            sys.exit(f"{self.name} gave a wrong output")
        return [path.stat().st_mtime_ns for path in paths]


def first_runs(tool: Tool, folder: Path, count: int, repeats: int) -> Timing:
    timings = []
    for repeat in range(repeats):
        # Deleting the last try would be charged to this one, as ext4 without a journal searches
        # past every inode that was freed in the last minutes. The slow peers have one try.
        if repeat:
            folder.rename(f"{folder}-{repeat}")
        tool.prepare(folder, count)
        os.sync()
        timings.append(timed(tool.command, folder))
    return median(timings)


def compare(tools: list[Tool], root: Path, count: int, patience: float) -> bool:
    """A slow peer is stopped at `patience` times what it would need to miss the target."""
    ours, ninja, *slow = tools
    folders = {tool.name: root / f"{tool.name}-{count}" for tool in tools}
    first = {tool.name: first_runs(tool, folders[tool.name], count, 3) for tool in (ours, ninja)}
    for tool in slow:
        tool.prepare(folders[tool.name], count)
        limit = max(30, 10 * patience * first[ours.name].seconds)
        first[tool.name] = timed(tool.command, folders[tool.name], limit)
        if first[tool.name].stopped:
            tool.finish_by_hand(folders[tool.name], count)

    before = [tool.written(folders[tool.name], count) for tool in tools]
    again: dict[str, list[Timing]] = {tool.name: [] for tool in tools}
    os.sync()
    for _ in range(3):
        for tool in [ours, ninja] * 10:
            again[tool.name].append(timed(tool.command, folders[tool.name]))
        for tool in slow:
            if not any(timing.stopped for timing in again[tool.name]):
                limit = max(30, 50 * patience * median(again[ours.name]).seconds)
                again[tool.name].append(timed(tool.command, folders[tool.name], limit))
    if before != [tool.written(folders[tool.name], count) for tool in tools]:
        sys.exit("a run that should have done nothing wrote an output")

    def row(what: str, times: dict[str, Timing]) -> dict[str, float]:
        ratios = {name: own.seconds / times[ours.name].seconds for name, own in times.items()}
        peers = [f"{times[tool.name]} ({ratios[tool.name]:.3g}x)" for tool in tools[1:]]
        print(f"| {count:,} | {what} | {times[ours.name]} | {' | '.join(peers)} |", flush=True)
        return ratios

    cold = row("first run", first)
    warm = row("no-op", {name: median(timings) for name, timings in again.items()})
    beats = all(cold[tool.name] >= 10 and warm[tool.name] >= 50 for tool in slow)
    return beats and warm[ninja.name] >= 1 / 4


def growth(ours: Tool, root: Path) -> bool:
    # A child of this process would report this process's memory as its own peak.
    if not shutil.which("time"):
        sys.exit("GNU time is needed to measure memory")
    folders = {count: root / f"growth-{count}" for count in (2_000, 20_000)}
    for count, folder in folders.items():
        ours.prepare(folder, count)
    print("\n| | 2,000 jobs | 20,000 jobs | growth in time | in memory |\n|---|---|---|---|---|")
    met = True
    check = [ours.command[0], "check", ours.file]
    for what, command, repeats in (
        ("first run", ours.command, 1),
        ("no-op", ours.command, 15),
        ("check", check, 15),
    ):
        os.sync()
        measured = ["time", "--format=%M", "--output=peak", *command]
        pairs = [[timed(measured, folder) for folder in folders.values()] for _ in range(repeats)]
        times = [median(list(timings)) for timings in zip(*pairs, strict=True)]
        peaks = [int((folder / "peak").read_text()) / 1024 for folder in folders.values()]
        slower, larger = times[1].seconds / times[0].seconds, peaks[1] / peaks[0]
        cells = [f"{timing}, {peak:.0f} MB" for timing, peak in zip(times, peaks, strict=True)]
        print(f"| {what} | {' | '.join(cells)} | {slower:.1f}x | {larger:.1f}x |", flush=True)
        met &= slower <= 12 and larger <= 12
    return met


def large_input(ours: Tool, root: Path) -> bool:
    folder, size = root / "large", 5 * 10**9
    folder.mkdir()
    stage = """{kind: command, inputs: {f: {path: big}}, run: 'tail -c 1 "$IN_F" > "$OUT/f"'}"""
    (folder / ours.file).write_text(f"study: bench\nstages: {{s0: {stage}}}")
    with open(folder / "big", "wb") as big:
        big.writelines(b"a" * 10**6 for _ in range(size // 10**6))
    os.sync()
    first, again = timed(ours.command, folder), timed(ours.command, folder)
    was = (folder / "big").stat()
    with open(folder / "big", "r+b") as big:
        big.seek(size - 1)
        big.write(b"b")
    os.utime(folder / "big", ns=(was.st_atime_ns, was.st_mtime_ns))
    timed(ours.command, folder)
    caught = (folder / ours.output.format(0)).read_text() == "b"
    print(f"\nA 5 GB input: first run {first}, no-op {again}.", end=" ")
    print(f"An edit that kept its size and mtime was {'caught' if caught else 'MISSED'}.")
    return caught and again.seconds < first.seconds / 20


def main() -> None:
    parser = options(__doc__, repeats=None)
    parser.add_argument("--parts", nargs="+", default=["200", "2000", "growth", "large"])
    parser.add_argument("--patience", type=float, default=1.5, help="raise it to let peers finish")
    arguments = parser.parse_args()
    run = [str(arguments.waymark), "run", "study.yaml", "-j", "2"]
    tools = [
        Tool("Waymark", "study.yaml", waymark_study, run, "results/bench/s{}/f"),
        Tool("ninja", "build.ninja", ninja_study, ["ninja", "-j", "2"]),
        Tool("Snakemake", "Snakefile", snakemake_study, ["snakemake", "--cores", "2", "--quiet"]),
        Tool("DVC", "dvc.yaml", dvc_study, ["dvc", "repro", "--quiet"]),
    ]
    print(f"| stages | | {' | '.join(tool.name for tool in tools)} |\n|---|---|---|---|---|---|")
    targets = Targets()
    with tempfile.TemporaryDirectory() as root:
        for part in arguments.parts:
            if part.isdigit():
                met = compare(tools, Path(root), int(part), arguments.patience)
            else:
                met = {"growth": growth, "large": large_input}[part](tools[0], Path(root))
            targets.missed += [] if met else [part]
    targets.finish()


if __name__ == "__main__":
    main()
