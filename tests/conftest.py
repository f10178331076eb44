import pytest
from hypothesis import settings
from support import fleet

from fastreg import thresholds

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data():
    return fleet()


_KEPT = {
    "SEGMENT_COST_IN_ROWS", "TASKS_A_PASS", "MOST_SMALL_PREDICTORS", "ROWS_A_RUN_OF_PAIRS", "MOST_ITERATIONS",
    "MOST_LINKED_PAIRS", "MOST_BAND_PRODUCTS", "MOST_BAND_VALUES",
}  # fmt: skip
_TINY = {
    "PRODUCTS_A_TASK": 1 << 10, "MOST_PRODUCTS_A_TASK": 1 << 16, "ROWS_A_TASK": 150,
    "ROWS_A_TASK_A_COLUMN": 2, "FEWEST_ROWS_A_TASK": 40, "SHARED_FROM_RESPONSES": 4,
    "SHARED_FROM_SPARED_COLUMNS": 12, "FEWEST_SHARING_A_TASK": 16, "MOST_SHARING_A_TASK": 16,
    "MOST_TABULATED_TERMS": 6, "OWN_HEAD_VALUES_A_TASK": 100,
    "FEWEST_RESPONSES_A_TASK": 16, "MOST_RESPONSES_A_TASK": 16, "MERGES_A_TASK": 5,
    "MOST_PARTITIONED_COLUMNS": 20, "GROUPS_IN_CACHE": 8, "ROWS_IN_CACHE": 50, "ROWS_A_GROUP_IN_CACHE": 4,
    "MOST_ROWS_A_PARTITION_TASK": 400, "ROWS_A_PARTITION": 300, "ROWS_A_GROUP_A_PARTITION": 2,
    "KEYS_A_TASK": 70, "CODES_A_TASK": 60, "MOST_CODES_A_TASK": 90, "SPARE_DENSE_KEYS": 10,
    "PLAIN_TEXT_BYTES": 1, "FEWEST_PARTITIONED_ROWS": 1, "HASHED_TEXT_ROWS": 1, "FIRST_HASHED_LABELS": 2,
    "SOLVE_WORK_A_TASK": 1, "SOLVED_ALONE_ABOVE_COLUMNS": 6, "PROBABILITIES_A_TASK": 7, "MOST_SMALL_ROWS": 40,
    "MOST_SCANNED_COLUMNS": 7, "MOST_SCANNED_STEP": 3, "SCANNED_SUMS_A_TASK": 600,
    "ROWS_BETWEEN_TOP_CORES": 100, "WINDOW_WORK_A_TASK": 1, "EVALUATED_VALUES_A_TASK": 1,
    "FEWEST_EVALUATED_ROWS_A_TASK": 100, "EVALUATED_RESPONSES_A_TASK": 2, "RESIDUAL_PRODUCTS_A_CALL": 1,
    "FOLDED_SCORES_A_TASK": 50, "HASHED_VALUES_A_TASK": 37, "COLUMNS_A_BLOCK": 16,
    "PAIR_PRODUCTS_A_TASK": 1, "FEWEST_PAIR_ROWS_A_TASK": 100, "MOST_PAIR_ROWS_A_TASK": 300,
    "RANKS_A_TASK": 1,
    "RANKS_IN_MEMORY": 3000,
    "WIDE_FRAME": 2, "MOST_STACKED_ROWS": 200, "KEY_SAMPLE": 64, "ROWS_FOR_THREADS": 10, "VALUES_A_PIECE": 64,
    "ROWS_FOR_NEIGHBOURS": 2, "MERGE_BRANCHES": 2, "MOST_SMALL_PRODUCTS": 0, "MOST_SMALL_COPY": 60,
    "POOLED_CELLS_A_TASK": 5, "FEWEST_LINKS_A_TASK": 70, "LINKS_A_CELL_A_TASK": 1, "QUICK_ITERATIONS": 2,
    "PRODUCTS_A_STEP_BY_LEVEL": 0, "CELL_VALUES_A_PASS": 4000,
    "MOST_FEW_ROWS": 3, "MOST_PENDING_VALUES": 20,
}  # fmt: skip


@pytest.fixture
def tiny_thresholds(monkeypatch):
    """Make a thousand rows take the routes and splits that millions do."""
    assert {name for name in vars(thresholds) if name.isupper()} == _TINY.keys() | _KEPT
    for name, value in _TINY.items():
        monkeypatch.setattr(thresholds, name, value)
