"""A newcomer's first `./x build`, beside that of the first release.

Each side is a fresh clone of a commit, with empty caches, so it also downloads its crates and
libtorch. The two take turns on the whole machine, a second or two at a time, so that a slow spell
falls on both alike. A side's time is the sum of its turns.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import BENCHES, Targets, call, header, options, row

RELEASE = "f0a51ad"
TARGET = 0.5
# These would change how, where or against which libtorch a side is built.
SETTINGS = {"LIBTORCH", "CARGO_TARGET_DIR", "RUSTC_WRAPPER", "RUSTFLAGS", "CC", "CXX"}


class Build:
    """A build that goes on only during its turns."""

    def __init__(self, commit: str, folder: Path) -> None:
        self.clone, self.log = folder / "clone", folder / "log"
        call("git", "clone", "--quiet", "--no-checkout", BENCHES.parent, self.clone)
        call("git", "-C", self.clone, "checkout", "--quiet", commit)
        self.environment = {
            **{name: value for name, value in os.environ.items() if name not in SETTINGS},
            "CARGO_HOME": str(folder / "cargo"),
            "CONDA_PKGS_DIRS": str(folder / "conda"),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        self.process: subprocess.Popen[bytes] | None = None
        self.seconds = 0.0

    def has_ended(self) -> bool:
        return self.process is not None and self.process.returncode is not None

    def turn(self, seconds: float) -> None:
        if self.has_ended():
            return
        start = time.perf_counter()
        if self.process is None:
            with self.log.open("w") as log:
                self.process = subprocess.Popen(
                    ["./x", "build"],
                    cwd=self.clone,
                    env=self.environment,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        self.send(signal.SIGCONT)
        try:
            if self.process.wait(seconds) != 0:
                sys.exit(f"a build failed:\n{self.log.read_text(errors='replace')[-4000:]}")
        except subprocess.TimeoutExpired:
            self.send(signal.SIGSTOP)
        self.seconds += time.perf_counter() - start

    def send(self, number: int) -> None:
        if self.process and not self.has_ended():
            os.killpg(self.process.pid, number)


def main() -> None:
    parser = options(__doc__, repeats=None)
    parser.add_argument("--commit", default="HEAD", help="what to build; `--waymark` is not used")
    given = parser.parse_args()
    commit = call("git", "-C", BENCHES, "rev-parse", "--short", given.commit)[1].strip()
    with tempfile.TemporaryDirectory() as scratch:
        ours, release = Build(commit, Path(scratch, "new")), Build(RELEASE, Path(scratch, "old"))
        try:
            while not (ours.has_ended() and release.has_ended()):
                # If the target is just met, the two end together.
                ours.turn(1)
                release.turn(1 / TARGET)
        finally:
            ours.send(signal.SIGKILL)
            release.send(signal.SIGKILL)

    targets, share = Targets(), ours.seconds / release.seconds
    header(commit, RELEASE, "Share", "Target")
    verdict = targets.check("the first build", share <= TARGET, f"{TARGET:g}")
    row(f"{ours.seconds:.0f} s", f"{release.seconds:.0f} s", f"{share:.3f}", verdict)
    targets.finish()


if __name__ == "__main__":
    main()
