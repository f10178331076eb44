"""Large factors and fixed effects."""

import numpy as np
import polars as pl

import fastreg as fr
from benchmarks.case import Case, Peer, answer, regression, workload
from benchmarks.r_peers import r_peer

_NAMES = ["x0", "x1", "x2"]
_TERMS = " + ".join(_NAMES)


def _panel(keys: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Simulated readings, in which each level of each key shifts the response and a predictor."""
    y, x = regression(len(next(iter(keys.values()))), len(_NAMES), "F")
    random = np.random.default_rng(4)
    for levels in keys.values():
        offsets = random.standard_normal(levels.max() + 1)[levels]
        x[:, 0] += offsets
        y += 3 * offsets
    return keys | {"y": y} | {name: x[:, place] for place, name in enumerate(_NAMES)}


def _shuffled(rows: int, **levels: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(5)
    return {name: random.integers(0, count, rows) for name, count in levels.items()}


def _fixest(columns: dict[str, np.ndarray], effects: str, vcov: str) -> dict[str, Peer]:
    keys = [name for name in columns if name not in ("y", *_NAMES)]
    setup = "setFixest_nthreads(0); " + "; ".join(f"data${key} <- as.integer(data${key})" for key in keys)
    code = f'coef(feols(y ~ {_TERMS} | {effects}, data, vcov = {vcov}, fixef.rm = "none", lean = TRUE))'
    return r_peer("fixest", columns, code, setup)


@workload("factors", "2M rows, 3 predictors, factors of 300 and 24 levels", 15)
def factors(scale: int) -> Case:
    from scipy import linalg, sparse

    rows = 2_000_000 * scale
    columns = _panel(_shuffled(rows, sensor=300, hour=24))
    frame = pl.DataFrame(columns)

    def normal_equations() -> tuple[np.ndarray, np.ndarray]:
        y = columns["y"]
        numbers = np.column_stack([np.ones(rows), *(columns[name] for name in _NAMES)])
        dummies = [
            sparse.csr_array((np.ones(rows), columns[key], np.arange(rows + 1)))[:, 1:]
            for key in ("sensor", "hour")
        ]
        design = sparse.hstack([sparse.csr_array(numbers), *dummies], format="csr")
        inverse = linalg.inv((design.T @ design).toarray())
        moments = design.T @ y
        params = inverse @ moments
        return params, np.sqrt(np.diag(inverse) * (y @ y - params @ moments) / (rows - len(params)))

    return Case(
        lambda: answer(fr.ols(f"y ~ {_TERMS} + C(sensor) + C(hour)", frame)),
        {"SciPy sparse": Peer(normal_equations)},
        inputs=list(columns.values()),
    )


@workload("one effect", "5M shuffled rows, 20k levels, 3 predictors", 8)
def one_effect(scale: int) -> Case:
    columns = _panel(_shuffled(5_000_000 * scale, sensor=20_000))
    frame = pl.DataFrame(columns)

    def demeaned() -> tuple[np.ndarray, np.ndarray]:
        within = frame.select(pl.col(*_NAMES, "y") - pl.col(*_NAMES, "y").mean().over("sensor")).to_numpy()
        sums = within.T @ within
        inverse = np.linalg.inv(sums[:-1, :-1])
        params = inverse @ sums[:-1, -1]
        variance = (sums[-1, -1] - params @ sums[:-1, -1]) / (len(frame) - 20_000 - len(params))
        return params, np.sqrt(np.diag(inverse) * variance)

    peers = {"polars, demeaned": Peer(demeaned)} | (_fixest(columns, "sensor", '"iid"') if scale == 1 else {})
    return Case(lambda: answer(fr.ols(f"y ~ {_TERMS} | sensor", frame)), peers, inputs=list(columns.values()))


@workload("two effects", "the same with 700 days, clustered by sensor", 4)
def two_effects(scale: int) -> Case:
    columns = _panel(_shuffled(5_000_000 * scale, sensor=20_000, day=700))
    frame = pl.DataFrame(columns)
    return Case(
        lambda: answer(fr.ols(f"y ~ {_TERMS} | sensor + day", frame, cov_type="cluster", cluster="sensor")),
        _fixest(columns, "sensor + day", "~sensor") if scale == 1 else {},
        inputs=list(columns.values()),
    )


@workload("poorly connected", "600k rows, 60k units that seldom move to one of the next of 6k sites", 2)
def poorly_connected(scale: int) -> Case:
    random = np.random.default_rng(6)
    units, sites = 60_000 * scale, 6_000 * scale
    moves = (random.random((units, 10)) < 0.03) * random.integers(1, 4, (units, 10))
    site = (random.integers(0, sites, (units, 1)) + moves.cumsum(axis=1)) % sites
    columns = _panel({"unit": np.arange(10 * units) // 10, "site": site.ravel()})
    frame = pl.DataFrame(columns)
    return Case(
        lambda: answer(fr.ols(f"y ~ {_TERMS} | unit + site", frame)),
        _fixest(columns, "unit + site", '"iid"') if scale == 1 else {},
        inputs=list(columns.values()),
        tolerance=1e-4,
    )
