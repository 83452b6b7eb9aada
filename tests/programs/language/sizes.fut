type~ ragged = ?[k].[k]i32
type square [n] 't = [n][n]t

def identity [n] : square [n] i32 = tabulate_2d n n (\i j -> i32.bool (i == j))
def evens (xs: []i32) : ragged = filter (\x -> x % 2 == 0) xs

-- ==
-- entry: from_expected_type
-- input { 2i64 } output { [[1, 0], [0, 1]] [7, 7, 7] }
entry from_expected_type (n: i64) : (square [n] i32, [n + 1]i32) = (identity, rep 7)

-- ==
-- entry: named_by_let
-- input { [1, 2, 4] } output { 2i64 [2, 4] [0i64, 1i64] }
entry named_by_let (xs: []i32) =
  let [k] (kept: [k]i32) = evens xs
  in (k, kept, indices kept)

-- ==
-- entry: from_size_expressions
-- input { [1, 2, 3, 4, 5, 6] 2i64 } output { [1, 2] [3, 4, 5, 6] [[1, 2, 3], [4, 5, 6]] }
entry from_size_expressions [n] (xs: [n]i32) (k: i64) =
  let (front, back) = split (xs :> [k + (n - k)]i32)
  in (front, back, unflatten (xs :> [k * (n / k)]i32))

-- ==
-- entry: decided_by_a_branch
-- input { true } output { [1, 2, 0] }
-- input { false } output { [0] }
entry decided_by_a_branch (long: bool) = (if long then [1, 2] else []) ++ [0]

-- The size of the rows comes from their type, since there may be no row to measure.
-- ==
-- entry: rows_sized_by_type
-- input { [[1, 2], [3, 4]] } output { [[1, 2, 1, 2], [3, 4, 3, 4]] }
-- input { empty([0][2]i32) } output { empty([0][4]i32) }
entry rows_sized_by_type [n] [m] (rows: [n][m]i32) =
  map (\row -> (loop acc = [] for _i < 2 do acc ++ row) :> [2 * m]i32) rows

-- With no rows, a negative row size is never reached.
-- ==
-- entry: no_rows
-- input { 0i64 } output { empty([0][0]i64) }
-- input { 2i64 } output { [[0i64], [1i64]] }
entry no_rows (n: i64) = tabulate n (\i -> replicate (n - 1) i)

-- ==
-- entry: sized_by_parameter
-- input { 2i64 [5, 6] } output { [5, 7] }
entry sized_by_parameter (n: i64) (xs: [n]i32) = map2 (\x i -> x + i32.i64 i) xs (iota n)

-- Sizes that only a `filter` has found still reach the functions that read them from types.
-- ==
-- entry: found_at_run_time
-- input { [1, 0, 2] } output { [[1, 2], [9, 9]] [1, 2] [0] }
entry found_at_run_time (xs: []i32) =
  let (positive, rest) = split (filter (> 0) xs ++ filter (< 1) xs)
  let pairs = xs |> filter (> 0) |> map (\x -> [x, 9]) |> flatten
  in (transpose (unflatten pairs), positive, rest)

def sum_below (n: i64) = i64.sum (iota n)

-- ==
-- entry: sized_by_a_call
-- input { 3i64 [1, 2] } output { [[1, 1, 1], [2, 2, 2]] }
-- input { 3i64 empty([0]i32) } output { empty([0][3]i32) }
entry sized_by_a_call (n: i64) (xs: []i32) = map (\x -> replicate (sum_below n) x) xs

-- ==
-- entry: local_size_parameter
-- input { 2i64 } output { [1, 1] [2, 2, 2] }
entry local_size_parameter (n: i64) =
  let filled [k] (x: i32) : [k]i32 = replicate k x
  in (filled 1 : [n]i32, filled 2 : [3]i32)

-- ==
-- entry: units
-- input { 3i64 } output { 3i64 2i64 }
entry units (n: i64) = let us = replicate n () in (length us, length (filter (== ()) (tail us)))

-- ==
-- entry: grows_at_either_end
-- input { 3i64 } output { [2i64, 2, 0, 0, 1] }
entry grows_at_either_end (n: i64) =
  loop xs = [] for i < n do if i % 2 == 0 then [i, i] ++ xs else xs ++ [i]
