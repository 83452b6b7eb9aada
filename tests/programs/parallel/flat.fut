-- Composes x -> a * x + b with x -> c * x + d. It is associative and does not commute.
def compose (a: i32, b: i32) (c, d) = (a * c, b * c + d)

-- ==
-- entry: maps
-- input { [1, 2, 3] [4, 5, 6] } output { [5, 7, 9] [4f32, 10f32, 18f32] }
-- input { empty([0]i32) empty([0]i32) } output { empty([0]i32) empty([0]f32) }
entry maps (xs: []i32) (ys: []i32) = unzip (map2 (\x y -> (x + y, f32.i32 (x * y))) xs ys)

-- ==
-- entry: summaries
-- input { [3, -1, 4] } output { 6 -12 -1 4 false true }
-- input { empty([0]i32) } output { 0 1 2147483647 -2147483648 true false }
entry summaries (xs: []i32) =
  (i32.sum xs, i32.product xs, i32.minimum xs, i32.maximum xs, all (> 0) xs, any (> 3) xs)

-- ==
-- entry: ordered_reduce
-- input { 0i64 } output { true }
-- input { 33i64 } output { true }
-- input { 2500i64 } output { true }
entry ordered_reduce (n: i64) =
  let steps = tabulate n (\i -> (i32.i64 (2 * (i % 5) + 1), i32.i64 i))
  in reduce compose (1, 0) steps == foldl compose (1, 0) steps

-- ==
-- entry: argmax
-- input { [1f32, 9f32, 3f32, 9f32] } output { 9f32 1i64 }
entry argmax (xs: []f32) =
  let better (x, i) (y, j) = if x > y || x == y && i < j then (x, i) else (y, j)
  in reduce_comm better (f32.lowest, i64.highest) (zip xs (indices xs))

-- ==
-- entry: scans
-- input { [1, 2, 3] } output { [1, 3, 6] [0, 1, 3] [1, 12, 123] }
-- input { empty([0]i32) } output { empty([0]i32) empty([0]i32) empty([0]i32) }
entry scans (xs: []i32) =
  (scan (+) 0 xs, exscan (+) 0 xs, map (.1) (scan compose (1, 0) (map (\x -> (10, x)) xs)))

-- ==
-- entry: long_scan
-- input { 4099i64 } output { true }
entry long_scan (n: i64) =
  let latest a b = if b < 0 then a else b
  let marks = tabulate n (\i -> if i % 1500 == 0 then i else -1)
  in scan latest (-1) marks == tabulate n (\i -> i - i % 1500)

-- ==
-- entry: filters
-- input { [5, 2, 9, 4, 7] } output { [5, 9, 7] [2, 4] [5, 9, 7] [9] [5, 7] [2, 4] }
-- input { [2] } output { empty([0]i32) [2] empty([0]i32) empty([0]i32) empty([0]i32) [2] }
entry filters (xs: []i32) =
  let (even, odd) = partition (\x -> x % 2 == 0) xs
  let (large, medium, small) = partition2 (> 8) (> 4) xs
  in (filter (> 4) xs, even, odd, large, medium, small)

-- ==
-- entry: long_filter
-- input { 3001i64 } output { 1001i64 true }
entry long_filter (n: i64) =
  let kept = filter (\(i, _) -> i % 3 == 0) (tabulate n (\i -> (i, f32.i64 i)))
  in (length kept, and (map2 (\k (i, x) -> i == 3 * k && x == f32.i64 i) (indices kept) kept))

-- Positions out of bounds are skipped.
-- ==
-- entry: scatters
-- input { [0, 0, 0] [2i64, -1i64, 0i64, 3i64] [1, 2, 3, 4] } output { [3, 0, 1] [3, 9, 1, 4] }
entry scatters (dest: *[]i32) (is: []i64) (vs: []i32) = (scatter dest is vs, spread 4 9 is vs)

-- ==
-- entry: grids
-- input { [0i64, 1i64, 1i64, 0i64] [1i64, 0i64, 2i64, -1i64] }
-- output { [[0, 7], [7, 0]] [[0, 1], [1, 0]] }
entry grids [n] (is: [n]i64) (js: [n]i64) =
  ( scatter_2d (replicate 2 (replicate 2 0)) (zip is js) (rep 7)
  , reduce_by_index_2d (replicate 2 (replicate 2 0)) (+) 0 (zip is js) (rep 1)
  )

-- ==
-- entry: histograms
-- input { [0i64, 2i64, 0i64, 5i64, -1i64] [1f32, 2f32, 3f32, 4f32, 5f32] }
-- output { [4f32, 0f32, 2f32] [3f32, 0f32, 2f32] [2u8, 0u8, 1u8] }
entry histograms [n] (is: [n]i64) (xs: [n]f32) =
  let join (a, k) (b, l) = (f32.max a b, k + l)
  let (tops, counts) = unzip (hist join (0, 0u8) 3 is (zip xs (rep 1)))
  in (hist (+) 0 3 is xs, tops, counts)

-- ==
-- entry: crowded_histogram
-- input { 3000i64 } output { [1000, 1000, 1000] }
entry crowded_histogram (n: i64) = hist (+) 0 3 (tabulate n (% 3)) (replicate n 1)

-- ==
-- entry: radix_sort
-- input { [5u8, 3u8, 7u8, 0u8, 3u8] } output { [0u8, 3u8, 3u8, 5u8, 7u8] }
entry radix_sort [n] (xs: [n]u8) =
  loop xs for bit < 3 do
    let (clear, set) = partition (\x -> u8.get_bit bit x == 0) xs
    in sized n (clear ++ set)
