"""What the package assumes about the processor. Each figure was measured on one machine.

Costs are nanoseconds of one core. Methods weigh their options with them, and never with a
clock, so that fits repeat exactly. A wrong figure costs time, and never changes an optimum.
"""

KILOBYTE, MEGABYTE = 2**10, 2**20

# The cost of one value.

#: A float64 multiply-add in a product of matrices. Float32 takes half.
MULTIPLY_ADD = 0.02
#: The same in a Gram matrix or a factorisation, where symmetry spares almost half.
GRAM_ENTRY = 0.6 * MULTIPLY_ADD
#: A multiply-add that must load its operand from the cache.
LOAD_ADD = 0.07
#: A float64 that is read from memory in order, and used once.
STREAM = 0.3
#: A float64 that is copied or gathered.
COPY = 2.0
#: A stored value of a sparse matrix, times a dense one.
SPARSE_ENTRY = 1.5
#: A cell of the dense product of two sparse matrices, and a match of two of their entries.
SPARSE_CELL, SPARSE_MATCH = 2.0, 5.0
#: A kernel's profile, such as `exp`: in NumPy, and in the compiled loop.
PROFILE, COMPILED_PROFILE = 0.6, 0.3
#: A term of a distance, in SciPy.
DISTANCE_TERM = 0.5
#: A kernel value that is looked up in a user's matrix, or computed by a user's callable.
LOOK_UP, CALLABLE = 4.0, 50.0
#: A kernel value that is written to a cache in memory, and read back.
CACHING = 3.5
#: A variable in an SMO step, in the choice of a working set, and in an iteration of cvxopt.
SMO_VARIABLE, SELECTION_VARIABLE, CVXOPT_VARIABLE = 0.2, 10.0, 300.0
#: A score that passes through the logistic loss or a vote, and through a Newton round.
SCORE, NEWTON_SCORE = 8.0, 60.0

# The cost of one call, whatever its size.

SMO_STEP = 50.0
#: The Python around a round of SMO, a pass over the data, and an iteration of cvxopt.
SMO_ROUND, PASS, CVXOPT_ITERATION = 3e4, 1e5, 3e5
#: All the calls that a task makes for the tiles of sparse rows or a callable.
TASK_TILES = 3e6

# Thresholds.

#: Work below this is not shared: waking a thread and waiting for it takes a quarter of it.
PARALLEL_WORK = 2e5
#: Compiled code returns to Python after this much work, for progress and for Ctrl-C.
UNINTERRUPTED_WORK = 1e7
#: Below this order, waking BLAS's threads costs more than they save a factorisation.
THREADED_ORDER = 1200
#: Up to this many multiplications, OpenBLAS does not first repack the matrices.
UNPACKED_PRODUCT = 1_000_000
#: With fewer kernel values, or fewer rows on either side, NumPy is done before Numba has loaded.
COMPILED_VALUES, COMPILED_ROWS = 1_000_000, 200

# Sizes.

CACHE_LINE = 64
#: So many values about fill the L2 cache. Smaller pieces take more calls, and at each of
#: those a thread may have to wait for the GIL.
TILE_VALUES = 2**18
#: The most bytes in a temporary copy of some rows.
PIECE_BYTES = 8 * MEGABYTE


def piece_rows(width: float) -> int:
    """How many float64 rows of this width a temporary copy may hold."""
    return max(int(PIECE_BYTES / (8 * width + 8)), 32)
