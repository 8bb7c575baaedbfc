"""Judge seeded programs against exact arithmetic, and exit with 1 if a requirement is missed."""

import argparse
import sys
import time
from collections import Counter, defaultdict

import threadpoolctl
from pebble import ProcessExpired, ProcessPool
from tqdm import tqdm

from . import any_qp, tables
from .cases import draw
from .judge import FAULTS, Findings, examine

CERTIFIED = 0.999  # the least share that the default solver must certify
ANY_QP_EVERY, TABLE_EVERY = 11, 199  # seeds; prime, so that they skip no one program


def examine_seed(seed):
    if seed % TABLE_EVERY == TABLE_EVERY - 1:
        return examine(tables.draw(seed), exact_seconds=0)
    return any_qp.examine(seed) if seed % ANY_QP_EVERY == 0 else examine(draw(seed))


def described(seed):
    if seed % TABLE_EVERY == TABLE_EVERY - 1:
        return tables.draw(seed)
    return "any QP" if seed % ANY_QP_EVERY == 0 else draw(seed)


def hunt(seeds, jobs, timeout, job=examine_seed):
    """The findings of each seed. A worker that hangs or dies is replaced."""
    with ProcessPool(jobs, initializer=threadpoolctl.threadpool_limits, initargs=[1]) as pool:
        futures = [pool.schedule(job, [seed], timeout=timeout) for seed in seeds]
        try:
            for seed, future in zip(seeds, futures, strict=True):
                try:
                    yield seed, future.result()
                except (TimeoutError, ProcessExpired) as error:
                    fault = "hang" if isinstance(error, TimeoutError) else "traceback"
                    yield seed, Findings(Counter(programs=1), [(fault, repr(error))])
        finally:
            pool.stop()


def report(results, show=print):
    """Print each miss and then the counts. Return whether every requirement is met."""
    counts, missed = Counter(), defaultdict(set)
    for seed, found in results:
        counts.update(found.counts)
        for kind, detail in found.misses:
            missed[kind].add(seed)
            if kind != "excused":
                show(f"seed {seed}: {kind}: {detail} | {described(seed)}")

    for key in sorted({key[:2] for key in counts if isinstance(key, tuple)}):
        parts = sorted((other[2], n) for other, n in counts.items() if other[:2] == key)
        show(f"{' '.join(key):<22}" + ", ".join(f"{n:,} {status}" for status, n in parts))
    for key in ("optimal by duality", "infeasible unjudged", "w_error unjudged"):
        show(f"{key:<22}{counts[key]:,}, for want of an exact answer")
    for fault, tested in FAULTS.items():
        show(f"{fault:<22}{len(missed[fault])} in {counts[tested]:,} {tested}")
    excused = len(missed["excused"])
    show(f"{'excused':<22}{excused:,}, whose exact optimum misses tol once it is rounded")
    share = 1 - len(missed["uncertified"]) / (counts["programs"] - excused)
    show(f"{'default certifies':<22}{share:.3%}, and must reach {CERTIFIED:.1%}")
    return share >= CERTIFIED and not any(missed[fault] for fault in FAULTS)


def main():
    parser = argparse.ArgumentParser("python -m tests.campaign", description=__doc__)
    parser.add_argument("--count", type=int, default=20_000, help="the number of seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, nargs="+", help="run only these seeds")
    parser.add_argument("--jobs", type=int, default=2, help="the number of processes")
    parser.add_argument("--timeout", type=float, default=120, help="seconds that mean a hang")
    options, start = parser.parse_args(), time.perf_counter()
    seeds = options.seed or range(options.first, options.first + options.count)
    results = hunt(seeds, options.jobs, options.timeout)
    passed = report(tqdm(results, total=len(seeds), leave=False, disable=None), tqdm.write)
    print(f"{'passed' if passed else 'FAILED'} in {time.perf_counter() - start:.0f} s")
    return not passed


if __name__ == "__main__":
    sys.exit(main())
