"""The best rate at which libtorch multiplies f32 matrices of any size, in GFLOP/s."""

import json
import time
from collections.abc import Callable

import torch
from serving import arguments

SIZES = (128, 256, 512, 1024, 2048)
# Each size and way is tried for this long, and the fastest single product counts.
SECONDS = 0.1


def ways(size: int) -> list[Callable[[], object]]:
    """The BLAS library, and oneDNN, which is faster on some processors."""
    left, right, product = (torch.randn(size, size) for _ in range(3))
    found: list[Callable[[], object]] = [
        lambda: torch.mm(left, right, out=product),
        lambda: torch.mm(left, right.t(), out=product),
    ]
    if torch.backends.mkldnn.is_available():
        found.append(lambda: torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], ""))
    return found


def fastest(multiply: Callable[[], object]) -> float:
    times: list[float] = []
    while sum(times) < SECONDS:
        start = time.perf_counter()
        multiply()
        times.append(time.perf_counter() - start)
    return min(times)


def best(threads: int) -> float:
    torch.set_num_threads(threads)
    return max(2 * size**3 / fastest(way) / 1e9 for size in SIZES for way in ways(size))


if __name__ == "__main__":
    cores = arguments()["cores"]
    # Separate products on each core can beat one that is shared out.
    peak = max(best(threads) * cores / threads for threads in {1, cores})
    print(json.dumps({"gflops": peak, "torch": torch.__version__}))
