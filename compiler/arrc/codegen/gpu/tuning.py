"""Every number that decides how GPU kernels are shaped and launched, and what chose it.

None was chosen by timing a GPU. Each is a limit of the hardware, a convention among CUDA
programmers, or an estimate, and says which. They change a kernel's speed, and the order in which
it adds floats, but nothing else. `benchmarks/bandwidth.py` and `benchmarks/peers.py` would show
their effect.
"""

# Limits of the hardware, from CUDA's programming guide.
WARP = 32
SHARED_BYTES = 48 * 1024  # What a block may use on any card without opting in to more.
SECTOR = 32  # The aligned bytes that are read from memory at once.
WIDEST_ACCESS = 16  # The bytes of one vector load or store.
THREADS_PER_PROCESSOR = 2048  # On an A100 or H100. Cards with fewer just queue the other blocks.
MAX_BLOCKS = 1 << 30  # Below the limit on a grid. Beyond it, a block takes several blocks' work.

# The threads of a block: a convention. Eight warps let several blocks share a multiprocessor.
BLOCK = 256
WARPS = BLOCK // WARP

# Tiles (coarsening.py). An estimate, which tests hold to no spills in the yardstick's programs.
UNROLLED_STATEMENTS = 256  # A thread takes fewer points at once if its code would grow past this.
POINTS_IN_NEST = 4  # One 16-byte load of 32-bit elements; the enclosing code needs registers too.

# The general kernel (kernels/segmented.py). Estimates.
POINTS_PER_THREAD = 8  # Two 16-byte loads in flight for each array, to hide memory's latency.
WAVES = 64  # The most times over that a map fills the device. Short blocks balance best.
REDUCTION_WAVES = 1  # Each block of a reduction or a histogram ends with a merge, so few are best.
LONGEST_RUNNING_TOTAL = 128  # The tiles that one thread adds up, which bounds rounding errors.
OVERSUBSCRIPTION = 2  # Subwarps grow until there are this many times the resident threads.

# Scans (kernels/scan.py). Estimates.
SCAN_POINTS_PER_THREAD = 32  # A large tile pays for its look-back less often.
SCAN_RESIDENT_BLOCKS = 4  # While one block looks back, others must keep the memory busy.
SHORT_SEGMENT = 2048  # A warp scans a segment of this length about as soon as a block could.
FEW_SEGMENTS_SHARE = 4  # Look-back serves where a warp each would fill less than 1/4 of the device.

# Imperfect nests (kernels/nested.py). An estimate: a lane gets one tile of the inner operation.
POINTS_PER_LANE = POINTS_IN_NEST

# Matrix products (kernels/matmul.py). The conventional shape for f32: 128 by 128 results for a
# block, 8 by 8 for a thread, and slices 8 deep. Tests hold it to no spills.
MATMUL_SIDE = 16  # A block is a square of threads, so this is the root of BLOCK.
MATMUL_DEPTH = 8
MATMUL_RUN = 4  # A thread's rows, and its columns, come in runs that one access loads.
MATMUL_UNROLL = 2
MATMUL_RESIDENT_BLOCKS = 2  # Allows 128 registers for a thread.
MATMUL_MOST_OPERANDS, MATMUL_LARGEST_BODY = 4, 40  # Estimates of what the registers can hold.

# Tiles in shared memory (kernels/tile_sizes.py, shared_copies.py). Estimates.
LARGEST_TILE = 4096  # Points. A 64 by 64 tile's border is a small part of it.
USUAL_COPIED_BYTES = 28 * 1024  # Eight blocks still share an H100's multiprocessor.
MOST_COPIED_BYTES = 40 * 1024  # Only to give each thread a point. The rest is for a histogram.
MOST_COPIES = 8  # Arrays. Each adds a loop to compile.
LOADS_IN_FLIGHT = 4  # For each thread, while it copies.
SHORTEST_CHUNK = 8  # Of a segment: a sector of 32-bit elements.
TILES_PER_PROCESSOR = 4  # Tiles grow only while each multiprocessor still gets so many.
FEWEST_TILES = 1  # For each multiprocessor. With fewer, the general kernel splits work better.
FEWEST_TILED_THREADS = 64  # Of a block, that have work.
MOST_COPIES_PER_READ = 2  # A footprint with more gaps than this is not worth copying.
STENCIL_READS = 4  # Fewer neighbours are left to the cache.
LONGEST_TILED_SEGMENT = MOST_TILES = 1 << 22  # A block does not poll between chunks or tiles.

# Arrays that threads make (arena.py). Estimates.
STACK_BYTES = 512  # Up to this constant size, an array is a local variable.
ARENA_BUDGET = 1 << 29  # Fewer blocks are launched rather than reserve more bytes.
FIRST_ARENA_BYTES = 1024  # The first guess at a size that only the thread knows.

# Waiting. Estimates.
ITERATIONS_PER_POLL = 1 << 16  # A poll reads the host's memory, which takes some microseconds.
PAUSE_NANOSECONDS = 100  # Between attempts in a spin loop: less than a trip to global memory.

# Recursion in a kernel. The stack starts small, since the driver reserves it for every resident
# thread, and grows fourfold each time that a call runs out. Not measured.
FIRST_STACK, LARGEST_STACK = 1 << 12, 1 << 18
