-- Appends decimal digits: (10 ** count, number). It does not commute.
def append (a: i32, b: i32) (c, d) = (a * c, b * c + d)

-- ==
-- entry: row_and_column_sums
-- input { [[1, 2, 3], [4, 5, 6]] } output { [6, 15] [5, 7, 9] 21 }
-- input { empty([2][0]i32) } output { [0, 0] empty([0]i32) 0 }
entry row_and_column_sums (m: [][]i32) =
  (map i32.sum m, map i32.sum (transpose m), i32.sum (map i32.sum m))

-- ==
-- entry: ordered_rows
-- input { [[1, 2, 3], [4, 5, 6]] } output { [123, 456] [[1, 12, 123], [4, 45, 456]] }
-- input { empty([0][3]i32) } output { empty([0]i32) empty([0][3]i32) }
entry ordered_rows (m: [][]i32) =
  ( map (\row -> (reduce append (1, 0) (map (\d -> (10, d)) row)).1) m
  , map (\row -> map (.1) (scan append (1, 0) (map (\d -> (10, d)) row))) m
  )

-- ==
-- entry: long_rows
-- input { 3i64 1100i64 } output { true true }
-- input { 300i64 5i64 } output { true true }
entry long_rows (n: i64) (m: i64) =
  let grid = tabulate_2d n m (\i j -> i + j)
  let prefix i j = (j + 1) * i + j * (j + 1) / 2
  in ( map i64.sum grid == tabulate n (\i -> prefix i (m - 1))
     , map (scan (+) 0) grid == tabulate_2d n m prefix
     )

-- ==
-- entry: three_deep
-- input { [[[1, 2], [3, 4]], [[5, 6], [7, 8]]] } output { [[3, 7], [11, 15]] [7, 15] }
entry three_deep (cube: [][][]i32) =
  (map (map i32.sum) cube, map (\m -> i32.maximum (map i32.sum m)) cube)

-- ==
-- entry: centred
-- input { [[1f32, 3f32], [10f32, 20f32]] } output { [[-1f32, 1f32], [-5f32, 5f32]] }
entry centred [n] [m] (rows: [n][m]f32) =
  map (\row -> let mean = f32.sum row / f32.i64 m in map (\x -> x - mean) row) rows

-- Operators on rows.
-- ==
-- entry: vector_operators
-- input { [[1, 2], [3, 4], [5, 6]] } output { [9, 12] [[1, 2], [4, 6], [9, 12]] [[6, 8], [3, 4]] }
entry vector_operators [n] [m] (rows: [n][m]i32) =
  let zero = replicate m 0
  in ( reduce (map2 (+)) zero rows
     , scan (map2 (+)) zero rows
     , hist (map2 (+)) zero 2 (tabulate n (% 2)) rows
     )

-- ==
-- entry: matrix_product
-- input { [[[1, 1], [0, 1]], [[1, 0], [1, 1]], [[2, 0], [0, 1]]] } output { [[4, 1], [2, 1]] }
entry matrix_product (ms: [][2][2]i32) =
  let times (a: [2][2]i32) (b: [2][2]i32) =
    map (\row -> map (\col -> i32.sum (map2 (*) row col)) (transpose b)) a
  in reduce times [[1, 0], [0, 1]] ms

-- ==
-- entry: whole_rows
-- input { [[1, 2], [0, 3], [4, 5]] } output { [[1, 2], [4, 5]] [[4, 5], [9, 9], [1, 2]] }
entry whole_rows (rows: [3][2]i32) =
  (filter (\row -> row[0] > 0) rows, spread 3 [9, 9] [2, -1, 0] rows)

-- ==
-- entry: writes_per_row
-- input { [[0i64, 0i64, 1i64], [2i64, 1i64, 7i64]] }
-- output { [[2, 1, 0], [0, 1, 1]] [[true, true, false], [false, true, true]] }
entry writes_per_row [n] [m] (rows: [n][m]i64) =
  (map (\is -> hist (+) 0 3 is (rep 1)) rows, map (\is -> spread 3 false is (rep true)) rows)

-- ==
-- entry: loop_inside
-- input { [[1, 2, 3], [0, 1, 0]] 2 } output { [[1, 4, 10], [0, 1, 2]] }
entry loop_inside (rows: [][]i32) (rounds: i32) = map (iterate rounds (scan (+) 0)) rows

-- ==
-- entry: branch_inside
-- input { [[1, 2], [-3, 4]] } output { [[2, 1], [-6, 8]] }
entry branch_inside (rows: [][]i32) =
  map (\row -> if row[0] > 0 then reverse row else map (* 2) row) rows
