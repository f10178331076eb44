"""Time against the number of threads, and a check that the bits stay the same. It needs no peer.

Run it as `python -m benchmarks.scaling`.
"""

import os
import timeit
from collections.abc import Callable

import numpy as np

import fastreg as fr


def workloads() -> dict[str, Callable[[], np.ndarray]]:
    random = np.random.default_rng(0)
    y = random.standard_normal(8_000_000)
    x = random.standard_normal((8_000_000, 10))
    three = np.asfortranarray(x[:, :3])
    shuffled = random.integers(0, 10_000, len(y))
    ordered = np.sort(shuffled)
    wide = x.reshape(-1, 100)[:150_000]
    responses = x.reshape(2000, -1)[:, :20_000]
    square = responses[:, :2000]
    return {
        "8M rows, 10 predictors": lambda: fr.ols(y, x).bse,
        "150k rows, 100 predictors": lambda: fr.ols(y[: len(wide)], wide).bse,
        "2,000 rows × 20,000 responses": lambda: fr.ols(responses, three[:2000]).bse,
        "8M rows in 10k sorted groups": lambda: fr.ols(y, three, by=ordered).bse,
        "the same, shuffled": lambda: fr.ols(y, three, by=shuffled).bse,
        "1M windows of 500 rows": lambda: fr.rolling(y[:1_000_000], three[:1_000_000], window=500).bse,
        "`cor` of 2,000 × 2,000": lambda: fr.cor(square),
    }


def main() -> None:
    counts = [1 << power for power in range((os.cpu_count() or 1).bit_length())]
    print("| ms by threads |", " | ".join(map(str, counts)), "|")
    print("|---" * (len(counts) + 1) + "|")
    for name, call in workloads().items():
        answers = set()
        times = []
        for count in counts:
            os.environ["FASTREG_NUM_THREADS"] = str(count)
            answers.add(call().tobytes())
            times.append(min(timeit.repeat(call, number=1, repeat=9)))
        if len(answers) > 1:
            raise SystemExit(f"{name}: the answer depends on the number of threads")
        print(f"| {name} |", " | ".join(f"{seconds * 1000:.3g}" for seconds in times), "|", flush=True)


if __name__ == "__main__":
    main()
