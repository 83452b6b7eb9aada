"""The numbers that steer the CPU back end. None changes a result beyond rounding.

Costs are in additions (`ir/analysis/cost.py`). Each number has the reason for its order of
magnitude beside it. They were set by hand on two-core x86 machines, and not by a search; after a
change, run `benchmarks/peers.py`.
"""

# Chunks
CHUNK_WORK = 1 << 16  # About a microsecond of vector code, the time that waking a worker takes.
MAX_CHUNKS = 256  # Enough to balance uneven work over the cores of a large machine.
ENOUGH_CHUNKS = 64  # With this many from the rows, cutting a row as well gains nothing.
CHAINED_POINTS = 1 << 14  # A scan's or filter's chunk must stay in the cache until its fix-up.
POINTS_PER_BIN = 256  # With this many, merging a private copy of a histogram is negligible.
INLINE_POINTS = 16  # So few points take less time than setting up a kernel or a vector loop.
UNKNOWN_ROUNDS = 256  # A guess for a loop that the host cannot count; high, so threads are used.

# The cost model that chooses between scalar code and gangs
USUAL_ROUNDS = 64  # A guess for an unknown size: long enough to fill the widest gang.
GATHER_COST = 3  # A gather is about a scalar load for each lane, and its addresses.
LANE_COST = 4  # Taking one lane's value out of a vector and using it.
ROW_COST = 40  # Starting and finishing a row of gangs.
MISPREDICTION_COST = 4  # A quarter of the 16 or so cycles that a mispredicted branch loses.
AXES_TRIED = 3  # Each candidate axis costs an analysis at compile time.
LARGEST_VECTORISED = 4000  # Beyond this, LLVM takes too long over the vector code.

# Gangs. A lighter body gets more registers, which hide latency but are more code to compile.
TINY, LIGHT, MEDIUM, HEAVY = 12, 40, 160, 600
TRANSCENDENTAL_COST = 20  # From this cost on, a primitive is a library function.
CHEAP = 16  # A branch this light runs under a mask sooner than its mask is tested.
HEAVIEST_OPERATOR = 64  # A scan repeats its operator's code once for each doubling of the lanes.
SHORTEST_PERIOD = 64  # Of `i % n`: with a shorter one, most gangs would contain a wrap.
UNROLLED_LANES = 8  # Of a histogram's updates: one AVX2 register.
STRIP = 8192  # Points between polls. Lanes' totals restart too, which bounds rounding errors.
BUFFERED_STRIP = 16  # Of a lane's row: a cache line or two at a time.
SHORTEST_BUFFERED_ROW = 8  # A shorter loop is unrolled, and LLVM joins its loads itself.
PREFETCHED_BYTES, PREFETCHED_STRIPS = 1 << 17, 4  # A part of the second-level cache; its latency.
MOST_BUFFERED_PARTS = 2  # Of an element of such a row, which covers complex numbers.

# Tiling
HEAVIEST_JAMMED = 80  # A heavier body is bound by arithmetic, not by loads.
TALLEST_JAM = 8  # With two vectors each, enough independent sums for two FMA units.
OPERAND_REGISTERS = 4  # Left free of totals, for the loaded operands.
GROUPS_PER_PANEL = 64  # With fewer groups of rows in a tile, packing would show.
GROUPS_PER_STRIP = 8  # Of jammed rows inside a gang, whose totals then fit on the stack.
CACHED_STRIP = 1024  # A packed panel of this length stays in the second-level cache.
# A product of few rows streams its right side, in short, wide strips. Timed with 8 and 20 rows.
FEW_ROWS, FEW_ROWS_STRIP, FEW_ROWS_WIDTH = 24, 32, 1024
STREAMED_STRIP, STREAMED_ROW = 8, 4096  # The rows that a prefetcher follows, and a page of each.
SHORTEST_CUT = 256  # A shorter part of an axis does not repay its partial results.
TRANSPOSED_BLOCK = (256, 16)  # Rows and columns at a time: the lines read stay in the first level.

# Memory
STREAMED_BYTES = 1 << 25  # A result this large exceeds the last-level cache, so it bypasses it.
STACK_BYTES = 1 << 16  # For a thread's small arrays; far below any default stack size.
