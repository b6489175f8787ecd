"""Runs a script of this folder with the packages of requirements.txt: launch.py SCRIPT.

If WAYMARK_PYTHON is set, that interpreter has them. Otherwise they are installed, once, into the
user's cache.
"""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def cached_python() -> Path:
    """The interpreter of an environment that has the requirements, made if need be."""
    requirements = HERE / "requirements.txt"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "waymark"
    folder = cache / f"python-scripts-{hashlib.sha256(requirements.read_bytes()).hexdigest()[:12]}"
    python, mark = folder / "bin" / "python", folder / ".installed"
    cache.mkdir(parents=True, exist_ok=True)
    # Jobs start side by side. One installs, and the rest wait for it.
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (mark.exists() and python.exists()):
            print(f"installing PyTorch and transformers into {folder}", file=sys.stderr, flush=True)
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", "-r", requirements], check=True)
            mark.touch()
    return python


def main() -> None:
    try:
        python = sys.executable if os.environ.get("WAYMARK_PYTHON") else str(cached_python())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(
            f"cannot install {HERE / 'requirements.txt'}: {error}\n"
            "Use Python 3.11 or later with venv, or set WAYMARK_PYTHON to one with those packages."
        )
    # With -B, as a job must not write to its inputs.
    os.execv(python, [python, "-B", str(HERE / sys.argv[1]), *sys.argv[2:]])


if __name__ == "__main__":
    main()
