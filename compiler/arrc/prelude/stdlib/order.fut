-- | Sorting and searching. NaN comes last, as in NumPy.

-- Merge sort. A sorting network makes the first runs. Each round then merges pairs of runs, in pieces
-- that find their own starts (Odeh and others, "Merge path", 2012), so all of it is parallel.

-- | How many elements one thread sorts or merges.
local def piece : i64 = 32

-- | Sorts the first `m` elements by Batcher's merge exchange (Knuth, 5.2.2 M). Which positions it
-- compares does not depend on the data, so many rows are sorted side by side in vector lanes.
local def network [n] 't (less: t -> t -> bool) (m: i64) (xs: *[n]t) : *[n]t =
  let levels = ceil_log2 m
  in loop xs for level < levels do
       loop xs for step < level + 1 do
         let p = 1 << (levels - 1 - level)
         let (first, gap) = if step == 0 then (0, p) else (p, (1 << (levels - step)) - p)
         in loop xs for pair < 1 << (levels - 1) do
              let i = first + pair + (pair & -p)
              let j = i + gap
              in if j >= m then xs
                 else let (a, b) = (copy (at xs i), copy (at xs j))
                      let (low, high) = if less b a then (b, a) else (a, b)
                      in #[unsafe] (xs with [i] = low) with [j] = high

-- | The piece from `start` on of what merging pairs of sorted runs of `width` elements gives.
local def merge [n] 't (less: t -> t -> bool) (width: i64) (xs: [n]t) (start: i64) : *[piece]t =
  let left = start & -(2 * width)
  let (right, end) = (i64.min n (left + width), i64.min n (left + 2 * width))
  let least = i64.max left (start - (end - right))
  let across i = right + start - i
  let i = least + bisect (i64.min start right - least) (\d ->
    !(less (at xs (across (least + d) - 1)) (at xs (least + d))))
  let (merged, _, _) =
    loop (merged, i, j) = (replicate piece (at xs start), i, across i)
    for k < i64.min piece (n - start) do
      let from_right = i >= right || j < end && less (at xs j) (at xs i)
      let merged = #[unsafe] merged with [k] = xs[if from_right then j else i]
      in (merged, i + i64.bool (!from_right), j + i64.bool from_right)
  in merged

-- | It is not stable. Its elements are scalars, or tuples of them.
local def merge_sort [n] 't (less: t -> t -> bool) (xs: [n]t) : *[n]t =
  let run width start =
    let padded = tabulate width (\k -> at xs (i64.min (n - 1) (start + k)))
    in network less (i64.min width (n - start)) padded
  in if 0 < n && n <= piece then
       network less n (copy xs)
     else
       let pieces = (n + piece - 1) / piece
       let runs =
         loop runs = tabulate pieces (\p -> run piece (p * piece)) for round < ceil_log2 pieces do
           let sorted = take n (flatten runs)
           in tabulate pieces (\p -> merge less (piece << round) sorted (p * piece))
       in copy (take n (flatten runs))

-- | Breaks ties by position, which makes a sort stable.
local def stable 't (less: t -> t -> bool) (a: t, i: i64) (b: t, j: i64) =
  if i < j then !(less b a) else less a b

local #[foreign(sort)]
def rising [n] 'scalar (xs: [n]scalar) : *[n]scalar = merge_sort before xs

-- | The elements in rising order.
--
-- >>> sort [3, 1, 2]
-- [1, 2, 3]
def sort [n] 'scalar (xs: [n]scalar) : *[n]scalar =
  copy (with_vjp rising (\_ ys' -> scatter (copy ys') (argsort xs) ys') xs)

-- | The positions that would sort an array. Equal elements keep their order.
--
-- >>> argsort [30, 10, 30, 20]
-- [1, 3, 0, 2]
#[foreign(argsort)]
def argsort [n] 'scalar (xs: [n]scalar) : *[n]i64 =
  map (.1) (merge_sort (stable before) (zip xs (iota n)))

-- | Sorts anything by a number that `key` gives. Elements with equal keys keep their order.
--
-- >>> sort_by_key i32.abs [3, -1, -2, 1]
-- [-1, 1, -2, 3]
def sort_by_key [n] 't 'scalar (key: t -> scalar) (xs: [n]t) : *[n]t =
  gather xs (argsort (map key xs))

-- | Sorts anything by a comparison. `less` must be a strict order, as `<` is on numbers other than
-- NaN. Elements of which neither is less keep their order.
--
-- >>> sort_by (>) [1, 3, 2]
-- [3, 2, 1]
def sort_by [n] 't (less: t -> t -> bool) (xs: [n]t) : *[n]t =
  let order = merge_sort (\i j -> stable less (at xs i, i) (at xs j, j)) (iota n)
  let complete = and (spread n false order (replicate n true))
  in assert (complete `otherwise` "the comparison given to `sort_by` is not an order, as with NaN")
       (gather xs order)

local def extreme [n] 'scalar (beats: scalar -> scalar -> bool) (worst: scalar) (xs: [n]scalar) =
  let best = reduce_comm (\a b -> if beats b a || is_nan b then b else a) worst xs
  in assert ((n > 0) `otherwise` "an empty array has no smallest or largest element")
       (position (\x -> x == best || is_nan x) xs)

-- | The position of the first smallest element, or of the first NaN. It fails on an empty array.
--
-- >>> argmin [4, 2, 7, 2]
-- 1
def argmin [n] 'scalar (xs: [n]scalar) : i64 = extreme (<) num.highest xs

-- | The position of the first largest element, or of the first NaN. It fails on an empty array.
--
-- >>> argmax [4, 7, 2, 7]
-- 1
def argmax [n] 'scalar (xs: [n]scalar) : i64 = extreme (>) num.lowest xs

-- | The `k` largest elements, largest first, and their positions. Of equal ones, the first wins.
--
-- >>> top_k 2 [5, 9, 1, 7]
-- ([9, 7], [1, 3])
def top_k [n] 'scalar (k: i64) (xs: [n]scalar) : (*[k]scalar, *[k]i64) =
  let k' = assert ((0 <= k && k <= n) `otherwise` "`top_k` needs a count from 0 to the length") k
  let least = if k' == 0 then num.highest else at xs (select xs (n - k'))
  let candidates = filter (\i -> !(before (at xs i) least)) (reverse (iota n))
  let positions = copy (take k (reverse (sort_by_key (at xs) candidates)))
  in (gather xs positions, positions)

-- | The elements that would be numbers `k` and `k + 1` if `xs` were sorted. There is no NaN.
local def neighbours [n] 'real (xs: [n]real) (k: i64) : (f64, f64) =
  let low = at xs (select xs k)
  let next = reduce_comm (\a b -> if b < a then b else a) num.highest
               (map (\x -> if x > low then x else num.highest) xs)
  let repeats = count (<= low) xs > k + 1 || k + 1 == n
  in (to_f64 low, to_f64 (if repeats then low else next))

-- | The middle element, or the mean of the middle two. It is NaN if there is a NaN, or no element.
-- It takes linear time.
--
-- >>> median [7, 1, 4, 2]
-- 3.0
def median [n] 'real 'float (xs: [n]real) : float =
  if n == 0 || any is_nan xs then num.nan
  else let (low, high) = neighbours xs ((n - 1) / 2)
       in num.cast (if n % 2 == 1 then low else (low + high) / 2)

-- | The value below which the share `q` of the elements lies, interpolating linearly between two.
-- It is NaN if there is a NaN, or no element. It takes linear time.
--
-- >>> map (quantile [10, 20, 30, 40, 50]) [0, 0.125, 1]
-- [10.0, 15.0, 50.0]
def quantile [n] 'real 'float (xs: [n]real) (q: f64) : float =
  let place = assert ((0 <= q && q <= 1) `otherwise` "a quantile must be from 0 to 1")
                (q * f64.i64 (n - 1))
  in if n == 0 || any is_nan xs then num.nan
     else let (low, high) = neighbours xs (i64.f64 place)
          let share = place - f64.floor place
          let between = f64.lerp low high share
          in num.cast (if low == high || share == 0 && is_nan between then low else between)

-- | The first position at which `x` could be put into a sorted array, keeping it sorted.
--
-- >>> map (searchsorted [1, 3, 3, 5]) [0, 3, 9]
-- [0, 1, 4]
def searchsorted [n] 'scalar (sorted: [n]scalar) (x: scalar) : i64 =
  bisect n (\i -> before (at sorted i) x)

-- | The last such position.
--
-- >>> searchsorted_right [1, 3, 3, 5] 3
-- 3
def searchsorted_right [n] 'scalar (sorted: [n]scalar) (x: scalar) : i64 =
  bisect n (\i -> !(before x (at sorted i)))

-- | The distinct elements in rising order, and how often each occurs. All NaNs count as one.
--
-- >>> unique_counts [3, 1, 3, 3]
-- ([1, 3], [1, 3])
def unique_counts [n] 'scalar (xs: [n]scalar) : ?[k].(*[k]scalar, *[k]i64) =
  let sorted = sort xs
  let [k] (starts: [k]i64) =
    filter (\i -> i == 0 || before (at sorted (i - 1)) (at sorted i)) (iota n)
  let counts = tabulate k (\j -> (if j + 1 < k then at starts (j + 1) else n) - at starts j)
  in (gather sorted starts, counts)

-- | The distinct elements in rising order. All NaNs count as one.
--
-- >>> unique [3, 1, 3, 3]
-- [1, 3]
def unique [n] 'scalar (xs: [n]scalar) : *[]scalar = (unique_counts xs).0
