"""The peer's end of `warm_peer` in common.py: one line of JSON a request, and one a reply."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any


def arguments() -> dict[str, Any]:
    return dict(json.loads(sys.argv[1]))


def serve(prepare: Callable[..., Callable[[], object]]) -> None:
    """Gives each request to `prepare`, which is not timed, and times the work that it returns."""
    replies, sys.stdout = sys.stdout, sys.stderr
    print("[]", file=replies, flush=True)
    for line in sys.stdin:
        work = prepare(**json.loads(line))
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        reply = [time.perf_counter() - wall, time.process_time() - cpu, result]
        print(json.dumps(reply), file=replies, flush=True)
