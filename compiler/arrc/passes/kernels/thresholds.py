"""The sizes at which a nest's second version runs. Those for a GPU are estimates, not timings."""

MOST_STORED = 1 << 28  # The elements of an array that only a second version needs.

# Distribution (distribute.py)
FEW_POINTS = 256  # Even with a warp each, these leave most of a card idle...
MANY_POINTS = 1 << 14  # ...while these fill it.
PRODUCT_SIDE = 33  # A product with fewer rows or columns leaves most of a block's tile empty.
PRODUCT_DEPTH = 16  # Below this, storing a product costs as much as tiling it saves.
MAX_INNER_OPERATIONS = 4  # Every further kernel costs compile time, though most never start.

# Distribution on a CPU, timed with products under maxima, sums and softmaxes
CPU_MOST_STORED = 1 << 26  # The elements of a stored product.
CPU_PRODUCT_DEPTH = 32  # With less, storing a product costs more than tiling it saves.
CPU_PRODUCT_COLUMNS = 8  # Fewer leave most of a vector's lanes idle.
CPU_MANY_ROWS = 256  # These fill the lanes of a fused nest, which then reads the right operand...
CPU_CACHED_OPERAND = 1 << 17  # ...from the second-level cache, if it has at most so many elements.

# Flattening (flatten.py)
FEWEST_FLATTENED = 1 << 12  # Elements. Fewer take less time than the further launches.
SHORT_ROW = 8  # One thread reads so many elements in a sector or two.
SKEW = 8  # Rows that only compute are flattened if one is this many times the mean.

# Interleaving (interleave.py)
MANY_ROWS = 1024  # With fewer, a warp for each row still leaves the card room.
SMALL_ARRAY = 64  # Up to so many elements, an array of constant size stays in its thread.
MANY_PARALLEL_ROWS = 8192  # A loop with parallel work inside is left to one thread only if...
SMALL_ROW = 1024  # ...the rows are this many, and their arrays have at most so many elements.
LONG_READ_ROW = 128  # Shorter rows that are only read fit in shared memory, and need no copy.
