"""A process that prints PyTorch's GFLOP/s for each product, as matmul_rate.c does oneDNN's.

Usage: python -m bench.torch_matmul {f32,bf16} SECONDS MxKxN...
"""

import statistics
import sys
import time

import torch

LEAST_REPEATS = 3


def measure(dtype: torch.dtype, seconds: float, m: int, k: int, n: int) -> float:
    a, b = torch.rand(m, k).to(dtype), torch.rand(k, n).to(dtype)
    product = a @ b
    times: list[float] = []
    while len(times) < LEAST_REPEATS or sum(times) < seconds:
        start = time.perf_counter()
        torch.mm(a, b, out=product)
        times.append(time.perf_counter() - start)
    return 2 * m * k * n / statistics.median(times) / 1e9


def main() -> None:
    precision, seconds, *products = sys.argv[1:]
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[precision]
    for product in products:
        print(measure(dtype, float(seconds), *map(int, product.split("x"))))


if __name__ == "__main__":
    main()
