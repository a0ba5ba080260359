"""Times CuPy and PyTorch on the jobs named on standard input, and prints CSV.

As for gpurs, a time is a whole float64 call, from host data to a finished host result, and is the
median of three after a warm-up, or of 51 if they take under 10 ms.
"""

import functools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import cupy
import numpy
import torch
from cupyx.scipy.linalg import solve_triangular
from cupyx.scipy.sparse import csc_matrix

Work = Callable[[], Any]
POOL = numpy.random.default_rng(1).standard_normal(10_000_019)


def normal(*shape: int) -> numpy.ndarray:
    return numpy.resize(POOL, shape)


def seconds(work: Work | None) -> str:
    if work is None:
        return "NA"

    def median(count: int) -> float:
        times = []
        for _ in range(count):
            began = time.perf_counter()
            result = work()
            times.append(time.perf_counter() - began)
            del result
        return statistics.median(times)

    work()
    typical = median(3)
    return str(median(51) if typical < 0.01 else typical)


def both(in_cupy: Callable | None, in_torch: Callable, *data: numpy.ndarray) -> list[Work | None]:
    def parts(result: Any) -> tuple:
        return result if isinstance(result, tuple) else (result,)

    return [
        in_cupy and (lambda: [x.get() for x in parts(in_cupy(*map(cupy.asarray, data)))]),
        lambda: [x.cpu() for x in parts(in_torch(*(torch.from_numpy(x).cuda() for x in data)))],
    ]


def distances(n: int) -> numpy.ndarray:
    """Between random sites, as in groups/decompositions.R."""
    sites = torch.rand(n, 2, dtype=torch.float64)
    return torch.cdist(sites, sites, compute_mode="donot_use_mm_for_euclid_dist").numpy()


@functools.cache
def kernel(n: int) -> numpy.ndarray:
    return numpy.exp(-distances(n) / 0.2) + 0.01 * numpy.eye(n)


@functools.cache
def lower_root(n: int) -> numpy.ndarray:
    return cupy.linalg.cholesky(cupy.asarray(kernel(n))).get()


def components(linalg: Any) -> Callable:
    def work(x: Any) -> tuple:
        x = x - x.mean(0)
        _, d, vt = linalg.svd(x, full_matrices=False)
        return d, vt[:50], x @ vt[:50].T

    return work


def likelihood(library: Any, solve: Callable, between: Any, y: Any) -> Work:
    def work() -> float:
        covariance = library.exp(-between / 0.2)
        covariance.ravel()[:: len(y) + 1] += 0.01
        root = library.linalg.cholesky(covariance)
        return float(-library.log(root.diagonal()).sum() - (solve(root, y) ** 2).sum() / 2)

    return work


FORWARD_SOLVES = (
    lambda lower, b: solve_triangular(lower, b, lower=True),
    lambda lower, b: torch.linalg.solve_triangular(lower, b, upper=False),
)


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


def poisson_fits(n: int, count: int) -> Work:
    """As in groups/many.R. It takes six Newton steps, and gives the coefficients alone."""
    random = numpy.random.default_rng(1)
    kind = random.integers(12, size=n)
    design = numpy.column_stack([numpy.ones(n), numpy.eye(12)[kind, 1:], normal(n)])
    counts = random.poisson(random.exponential(size=(count, 12))[:, kind]).astype(numpy.int32, order="C")

    def work() -> Any:
        x, y = torch.from_numpy(design).cuda(), torch.from_numpy(counts).cuda().double()
        pairs = (x[:, :, None] * x[:, None, :]).reshape(n, -1)
        mu = y + 0.1
        eta = mu.log()
        for _ in range(6):
            beta = torch.linalg.solve((mu @ pairs).reshape(count, 13, 13), (mu * eta + y - mu) @ x)
            eta = beta @ x.T
            mu = eta.exp()
        return beta.cpu()

    return work


def lloyd(x: Any) -> tuple:
    centres = x[:100]
    for _ in range(20):
        labels = torch.addmm((centres**2).sum(1), x, centres.T, alpha=-2).argmin(1)
        sums = torch.zeros_like(centres).index_add_(0, labels, x)
        centres = sums / labels.bincount(minlength=100)[:, None]
    return labels, centres


def neighbours(x: Any) -> tuple:
    found = [torch.cdist(rows, x).topk(21, largest=False) for rows in x.split(4096)]
    return tuple(torch.cat(parts) for parts in zip(*found))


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
        case ["scale", n, "x", p]:
            scales = (lambda x: (x - x.mean(0)) / x.std(0, ddof=1), lambda x: (x - x.mean(0)) / x.std(0))
            return both(*scales, normal(int(n), int(p)))
        case ["cov", n, "x", p]:
            return both(lambda x: cupy.cov(x.T), lambda x: torch.cov(x.T), normal(int(n), int(p)))
        case ["prcomp", n, "x", p]:
            return both(components(cupy.linalg), components(torch.linalg), normal(int(n), int(p)))
        case ["svd", n, "x", p]:
            thin = [functools.partial(lib.linalg.svd, full_matrices=False) for lib in (cupy, torch)]
            return both(*thin, normal(int(n), int(p)))
        case ["chol", n]:
            return both(cupy.linalg.cholesky, torch.linalg.cholesky, kernel(int(n)))
        case ["backsolve", n, "x", p]:
            return both(*FORWARD_SOLVES, lower_root(int(n)), normal(int(n), int(p)))
        case ["chol2inv", n]:
            return both(None, torch.cholesky_inverse, lower_root(int(n)))
        case ["determinant", n]:
            return both(cupy.linalg.slogdet, torch.linalg.slogdet, kernel(int(n)))
        case ["eigen", n]:
            return both(cupy.linalg.eigh, torch.linalg.eigh, kernel(int(n)))
        case ["resident", "likelihood", n]:
            data = (distances(int(n)), normal(int(n), 1))
            return [
                likelihood(cupy, FORWARD_SOLVES[0], *map(cupy.asarray, data)),
                likelihood(torch, FORWARD_SOLVES[1], *(torch.from_numpy(x).cuda() for x in data)),
            ]
        case ["lm.fit", "1e6", "x", "100"]:
            return both(None, lambda x, y: torch.linalg.lstsq(x, y)[0], normal(10**6, 100), normal(10**6, 1))
        case [count, "Poisson", "fits", n, "x", "13"]:
            return [None, poisson_fits(int(n), int(count))]
        case ["kmeans", n, "x", "50,", "Lloyd,", *_]:
            return both(None, lloyd, normal(int(n), 50))
        case ["knn", "200000", *_]:
            return both(None, neighbours, normal(200000, 50))
        case ["pca", "and", "knn", n, *_]:
            return both(None, lambda x: neighbours(components(torch.linalg)(x)[2]), normal(int(n), 128))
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
