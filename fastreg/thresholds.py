"""The sizes at which the engine splits its work or changes its route.

They affect speed and memory, and results only in their last bits. The engine reads them as `thresholds.NAME`
at each call, so that tests can shrink them and reach every route with a few rows.
"""

# Summing rows into states
PRODUCTS_A_TASK = 1 << 22  # about a millisecond
MOST_PRODUCTS_A_TASK = 1 << 30  # so that Ctrl-C never waits long
ROWS_A_TASK = 8192  # at least, unless that is too many products
ROWS_A_TASK_A_COLUMN = 128  # at least, to repay merging a wide state
ROWS_A_PIECE_A_COLUMN = 8  # even if that is too many products, and takes several calls
FEWEST_ROWS_A_TASK = 512  # however many products that is
TASKS_A_PASS = 64
SEGMENT_COST_IN_ROWS = 24
FEWEST_RESPONSES_A_TASK = 128
MOST_RESPONSES_A_TASK = 1024
MERGES_A_TASK = 1024
SUMMED_IN_PLACE_FROM_COLUMNS = 53  # beyond MOST_SMALL_PREDICTORS
MERGED_ALONE_FROM_COLUMNS = 64  # such a state fills the lanes by itself
MOST_MERGED_ALONE = 3  # more states fill enough lanes

# Responses that share their predictors' sums
SHARED_FROM_RESPONSES = 8  # fewer do not repay a lane each,
SHARED_FROM_SPARED_COLUMNS = 24  # unless all but the first have so many columns between them
FEWEST_SHARING_A_TASK = 128  # tasks take a multiple of this, and twice as many if they can
MOST_SHARING_A_TASK = 8192
MOST_TABULATED_TERMS = 80  # with more, a response with gaps is summed alone
OWN_HEAD_VALUES_A_TASK = 1 << 21  # a task that finds more starts again

# Shuffled groups, whose rows are partitioned first
MOST_PARTITIONED_COLUMNS = 64
VALUES_IN_CACHE = 1 << 20  # with no more than these and ROWS_IN_CACHE, following an order is quicker
GROUPS_IN_CACHE = 1 << 15
ROWS_IN_CACHE = 1 << 16
ROWS_A_GROUP_IN_CACHE = 48  # enough to repay loading the group's state
GROUPS_A_TASK = 640  # of a partitioned chunk
MOST_ROWS_A_PARTITION_TASK = 1 << 23
ROWS_A_PARTITION = 1 << 22  # with more groups than the cache holds; this bounds the copy
ROWS_A_GROUP_A_PARTITION = 32

# Keys and codes
KEYS_A_TASK = 1 << 17
CODES_A_TASK = 1 << 18
MOST_CODES_A_TASK = 1 << 24
SPARE_DENSE_KEYS = 100_000  # the range of keys that gets a table, however few the rows
ROWS_A_RUN_OF_PAIRS = 32  # shorter runs of one group and cluster are sorted together

# Text. Less is left to Arrow, which has nothing to compile.
PLAIN_TEXT_BYTES = 1 << 20
HASHED_TEXT_ROWS = 1 << 15
FIRST_HASHED_LABELS = 1 << 12  # a power of two; the table grows from there

# Solving
SOLVE_WORK_A_TASK = 1 << 16  # in cubed columns for each lane
SOLVED_ALONE_ABOVE_COLUMNS = 256  # such fits in lanes would not fit the cache, and one repays threads
SUBSET_PRODUCTS_A_TASK = 1 << 19  # for each lane
FEWEST_FITS_IN_RUNS = 256  # that share a head; fewer do not repay compiling a solver for them
PROBABILITIES_A_TASK = 8192

# Short ways. Within the first three the general way makes one task, so both give the same bits.
MOST_SMALL_ROWS = 8192
MOST_SMALL_PRODUCTS = 1 << 21  # for more rows than that: about twice the products to take
MOST_SMALL_PREDICTORS = 50
MOST_SMALL_COPY = 1 << 16  # values, of other dtypes or in separate columns
MOST_SMALL_BATCH = 1 << 20  # values, in the columns of some groups or responses
MOST_SMALL_NAMES = 512  # of a frame's columns, for such a batch; more take long to list twice
MOST_SMALL_WINDOWS = 1 << 15
MOST_FEW_ROWS = 16  # in an update or a prediction that is handled as Python numbers
MOST_PENDING_VALUES = 1 << 13  # that an accumulator holds before it sums them

# Fixed effects, and factors that are summed by level
POOLED_STRATA_A_TASK = 2048
MOST_STRATUM_VALUES = 1 << 25  # in one effect's states; past that, a smaller copy of the rows is used
FEWEST_LINKS_A_TASK = 1 << 16
LINKS_A_STRATUM_A_TASK = 64  # enough to repay a task's own totals for the strata
QUICK_ITERATIONS = 20  # over the rows; after them, the links are merged into a sparse matrix
MOST_ITERATIONS = 20_000
MOST_LINKED_PAIRS = 1 << 25  # that are formed to eliminate the largest effect
MOST_BAND_PRODUCTS = 1 << 33  # to factor what that leaves
MOST_BAND_VALUES = 1 << 26
PRODUCTS_A_STEP_BY_LEVEL = 100  # what summing by level costs, against indicator columns
STRATUM_VALUES_A_PASS = 1 << 24  # in the states of the factors' combinations

# Windows
MOST_SCANNED_COLUMNS = 10  # wider windows, or those further apart, are quicker from their shared cores
MOST_SCANNED_STEP = 4
SCANNED_SUMS_A_TASK = 1 << 17  # in squared columns
ROWS_BETWEEN_TOP_CORES = 32
TOP_CORE_VALUES = 1 << 22  # of all the responses that are taken together
WINDOW_WORK_A_TASK = 1 << 20  # in cubed columns
MOST_STRETCH_TERMS = 22  # for robust errors; with more, the products of all pairs outgrow a tile
STRETCHED_WINDOW_COST_IN_ROWS = 64
FITS_A_SEARCH_FOR_STRETCHES = 1 << 16
STRETCH_PRODUCTS_A_TASK = 1 << 20

# Scans along series, with a fit after every row. Work is in rows times cubed columns, with two more of those.
PIECE_WORK = 1 << 20
FEWEST_ROWS_A_PIECE = 16
ENOUGH_PIECES = 1024  # two for each lane of 64 threads
PIECE_WORK_A_TASK = 1 << 19  # for each lane

# Passes that apply fits to rows
EVALUATED_VALUES_A_TASK = 1 << 20
FEWEST_EVALUATED_ROWS_A_TASK = 2048
EVALUATED_RESPONSES_A_TASK = 64
RESIDUAL_PRODUCTS_A_CALL = 1 << 27  # so that Ctrl-C never waits long
ROWS_A_CLUSTER_A_TASK = 32  # enough to repay a task's own totals for shuffled clusters
FOLDED_SCORES_A_TASK = 1 << 18
HASHED_VALUES_A_TASK = 1 << 19

# Resistant fits
RESISTANT_PRODUCTS_A_THREAD = 1 << 23  # in one pass over a fit's rows; with more, all threads share it
RESISTANT_PRODUCTS_A_TASK = 1 << 25  # in all the passes of some short fits
RESISTANT_VALUES_A_SAMPLING = 1 << 19  # in one task of the check for stuck rows
RESISTANT_VALUES_A_ROUND = 1 << 22  # this bounds the working values of a batch

# Correlations
COLUMNS_A_BLOCK = 432  # at most, on each side
PAIR_PRODUCTS_A_TASK = 1 << 22
FEWEST_PAIR_ROWS_A_TASK = 5120
MOST_PAIR_ROWS_A_TASK = 1 << 16  # so that Ctrl-C never waits long, and float64 sums keep their digits
RANKS_A_TASK = 1 << 16
RANKS_IN_MEMORY = 1 << 22

# Frames and formulas
WIDE_FRAME = 16  # columns; from so many on, a frame's are read as blocks
MOST_STACKED_ROWS = 8192  # shorter columns of a wide frame are copied side by side, to spare work for each
MANY_LABELS = 1024  # from so many on, Arrow matches them, and not a Python dict
KEY_SAMPLE = 1 << 17
ROWS_FOR_THREADS = 1 << 15  # to convert columns side by side
VALUES_A_PIECE = 1 << 16  # of a computed term, so that its steps stay in cache
ROWS_FOR_NEIGHBOURS = 2048  # that are searched for a fill code's neighbours before all are
VALUES_A_LAZY_BLOCK = 1 << 23  # of predictions, where the new rows' own blocks do not settle that
MERGE_BRANCHES = 4  # of the tree in which Dask merges totals; a merge holds them all in memory
