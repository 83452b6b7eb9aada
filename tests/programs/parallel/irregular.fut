-- Inner arrays whose sizes differ from one element to the next.

-- ==
-- entry: triangle
-- input { [0i64, 1i64, 4i64, 100i64] } output { [0i64, 0i64, 10i64, 166650i64] }
-- input { empty([0]i64) } output { empty([0]i64) }
entry triangle (ns: []i64) = map (\n -> i64.sum (scan (+) 0 (iota n))) ns

-- ==
-- entry: median_of_positives
-- input { [[1, -2, 3, 5], [-1, -1, -1, 8], [0, 0, 0, 0]] } output { [3, 8, 0] }
entry median_of_positives (rows: [][]i32) =
  map (\row -> let kept = filter (> 0) row in if null kept then 0 else kept[length kept / 2]) rows

-- ==
-- entry: sparse_rows
-- input { [0i64, 2i64, 2i64, 5i64] [1, 2, 3, 4, 5] } output { [3, 0, 12] }
entry sparse_rows (starts: []i64) (values: []i32) =
  tabulate (length starts - 1) (\i -> i32.sum values[starts[i]:starts[i + 1]])

-- ==
-- entry: doubling
-- input { [0, 1, 5] } output { [0, 1, 80] }
entry doubling (ns: []i32) =
  map (\n -> i32.sum (loop xs = [0] for _i < n do xs ++ map (+ 1) xs)) ns

-- ==
-- entry: scratch_tables
-- input { [1i64, 2i64, 10i64] } output { [1, 1, 55] }
entry scratch_tables (ns: []i64) =
  let fibonacci n =
    let table = replicate (n + 1) 1 with [0] = 0
    in last (loop table for i in 2..<n + 1 do table with [i] = table[i - 1] + table[i - 2])
  in map fibonacci ns

-- ==
-- entry: joined
-- input { [2i64, 0i64, 1i64] }
-- output { [2i64, 0i64, 1i64] [true, false, true] [0i64, 2i64, 2i64] [0i64, 1i64, 0i64] }
entry joined (ns: []i64) = flatmap' (\n -> filter (>= 0) (iota n)) ns

-- ==
-- entry: pivots
-- input { [[2, 3, 1, 0], [5, 6, 7, 8]] } output { [[1, 0, 2, 3], [5, 6, 7, 8]] }
entry pivots [n] [m] (rows: [n][m]i32) =
  map (\row -> let (low, high) = partition (< row[0]) row in sized m (low ++ high)) rows

-- ==
-- entry: inside_an_operator
-- input { [3i64, 1i64, 4i64] } output { 8i64 [3i64, 4i64, 8i64] }
entry inside_an_operator (ns: []i64) =
  let add a b = i64.sum (scan (+) 0 (spread a 0 [a - 1] [a])) + b
  in (reduce add 0 ns, scan add 0 ns)
