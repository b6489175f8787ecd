"""The best rate at which libtorch multiplies f32 matrices of any size, in GFLOP/s."""

import json
import time

import torch
from serving import arguments

SIZES = (128, 256, 512, 1024, 2048)
# Each try is this many operations at least, so that it is long beside the clock's grain.
WORK = 2e9


def rate(size: int, transposed: bool) -> float:
    left, right, product = (torch.randn(size, size) for _ in range(3))
    right = right.t() if transposed else right
    products = max(1, round(WORK / (2 * size**3)))
    start = time.perf_counter()
    for _ in range(products):
        torch.mm(left, right, out=product)
    return products * 2 * size**3 / (time.perf_counter() - start) / 1e9


def best(threads: int) -> float:
    torch.set_num_threads(threads)
    return max(rate(size, transposed) for size in SIZES for transposed in (False, True) * 2)


if __name__ == "__main__":
    threads = arguments()["cores"]
    # Separate products on each core can beat one that is shared out.
    peak = max(best(count) * threads / count for count in {1, threads})
    print(json.dumps({"gflops": peak, "torch": torch.__version__}))
