"""Times CuPy and PyTorch on the jobs named on standard input, and prints CSV.

As for gpurs, a time is a whole float64 call, from host data to a finished host result, and is the
median of three after a warm-up.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import cupy
import numpy
import torch
from cupyx.scipy.sparse import csc_matrix

Work = Callable[[], Any]
POOL = numpy.random.default_rng(1).standard_normal(10_000_019)


def normal(*shape: int) -> numpy.ndarray:
    return numpy.resize(POOL, shape)


def seconds(work: Work | None) -> str:
    if work is None:
        return "NA"
    times = []
    for _ in range(4):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
        del result
    return str(statistics.median(times[1:]))


def both(in_cupy: Callable | None, in_torch: Callable, *data: numpy.ndarray) -> list[Work | None]:
    return [
        in_cupy and (lambda: in_cupy(*map(cupy.asarray, data)).get()),
        lambda: in_torch(*(torch.from_numpy(x).cuda() for x in data)).cpu(),
    ]


def chain(x: Any, a: Any) -> Any:
    for _ in range(100):
        x = (x @ a) * (1 / 64)
        sums = x.sum(0)
    return sums


def power_iteration(n: int, each: int) -> Work:
    """As in groups/sparse.R: each column has one entry in each of `each` equal ranges of rows."""
    step = n // each
    rows = cupy.arange(each) * step + cupy.random.randint(step, size=(n, each))
    slots = (cupy.random.rand(n * each), rows.ravel(), cupy.arange(n + 1) * each)
    a, start = csc_matrix(slots, shape=(n, n)).tocsr(), cupy.ones(n)

    def work() -> numpy.ndarray:
        v = start
        for _ in range(100):
            v = a @ v
            v = v / cupy.sqrt((v**2).sum())
        return v.get()

    return work


def peers(job: str) -> list[Work | None]:
    match job.split():
        case ["product", n]:
            return both(cupy.matmul, torch.matmul, *[normal(int(n), int(n))] * 2)
        case ["solve", n]:
            return both(cupy.linalg.solve, torch.linalg.solve, normal(int(n), int(n)), normal(int(n)))
        case ["inverse", n]:
            return both(cupy.linalg.inv, torch.linalg.inv, normal(int(n), int(n)))
        case ["qr", n, "x", p]:
            raw = (lambda x: cupy.linalg.qr(x, "raw")[0], lambda x: torch.geqrf(x)[0])
            return both(*raw, normal(int(n), int(p)))
        case ["lm.fit", "1e6", "x", "100"]:
            return both(None, lambda x, y: torch.linalg.lstsq(x, y)[0], normal(10**6, 100), normal(10**6, 1))
        case ["dist", "20000", "x", "100"]:
            return both(None, torch.pdist, normal(20000, 100))
        case ["power", "iteration", *_]:
            return [power_iteration(10**6, 50), None]
        case ["resident", "chain", n]:
            x = normal(int(n), int(n))
            in_cupy, in_torch = cupy.asarray(x), torch.from_numpy(x).cuda()
            return [lambda: chain(in_cupy, in_cupy).get(), lambda: chain(in_torch, in_torch).cpu()]
    return [None, None]


print("job,cupy,pytorch")
for line in sys.stdin:
    print(f'"{line.strip()}"', *map(seconds, peers(line)), sep=",")
