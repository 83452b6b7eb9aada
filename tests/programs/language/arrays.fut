-- ==
-- entry: slices
-- input { [0, 1, 2, 3, 4] 1i64 4i64 2i64 } output { [1, 3] [1, 2, 3] [4, 3, 2, 1, 0] [0, 2, 4] }
-- input { [0, 1, 2, 3, 4] 2i64 2i64 -3i64 }
-- output { empty([0]i32) empty([0]i32) [4, 3, 2, 1, 0] [4, 1] }
entry slices (xs: []i32) (from: i64) (to: i64) (by: i64) =
  (xs[from:to:by], xs[from:to], xs[::-1], xs[::by])

-- ==
-- entry: views
-- input { [[1, 2, 3], [4, 5, 6]] } output { [2, 5] [1, 4, 2, 5, 3, 6] [[6, 5], [3, 2]] }
entry views (m: [][]i32) = (m[:, 1], flatten (transpose m), m[::-1, 2:0:-1])

-- ==
-- entry: ranges
-- input { 2 8 } output { [2, 3, 4, 5, 6, 7] [2, 5, 8] [8, 6, 4] [8, 5, 2] }
-- input { 3 3 } output { empty([0]i32) [3] empty([0]i32) [3] }
entry ranges (a: i32) (b: i32) = (a..<b, a..a + 3...b, b..b - 2..>a, b..b - 3...a)

-- Strides so long that rounding the count up would overflow.
-- ==
-- entry: long_strides
-- input { [1, 2, 3] 9223372036854775807i64 } output { [1] [3] [0i64] }
entry long_strides (xs: []i32) (by: i64) = (xs[::by], xs[::-by], 0..by..<5)

-- A range may span more than its element type can count.
-- ==
-- entry: wide_range
-- input { -128i8 127i8 } output { 256i64 127i8 }
entry wide_range (a: i8) (b: i8) = let r = a...b in (length r, last r)

-- ==
-- entry: rearranged
-- input { [1, 2, 3, 4] -1i64 } output { [4, 1, 2, 3] [2, 3, 4, 1, 2, 3] [[1, 2], [3, 4]] }
entry rearranged (xs: []i32) (r: i64) =
  (rotate r xs, tail xs ++ init xs, unflatten (xs :> [2 * 2]i32))

-- ==
-- entry: literals
-- input { 7 1i64 } output { [[7, 1], [2, 3]] [30, 40] 8 }
entry literals (x: i32) (i: i64) =
  ([[x, 1], [2, 3]], [[10, 20], [30, 40]][i], [(1, x), (2, x + 1)][i].1)

-- Empty arrays keep their inner sizes.
-- ==
-- entry: hollow
-- input { 0i64 3i64 } output { empty([0][3]i64) empty([3][0]i64) empty([0][3]f32) }
entry hollow (n: i64) (m: i64) =
  let grid = tabulate n (\i -> map (+ i) (iota m))
  in (grid, transpose grid, [] : [0][m]f32)

-- ==
-- entry: equality
-- input { [[1, 2], [3, 4]] [[1, 2], [3, 4]] } output { true false }
-- input { [[1, 2], [3, 4]] [[1, 2], [3, 5]] } output { false true }
entry equality [n] [m] (a: [n][m]i32) (b: [n][m]i32) = (a == b, (a[1], 0) != (b[1], 0))

-- ==
-- entry: any_index_type
-- input { [5, 6, 7] 2i8 } output { 7 }
entry any_index_type (xs: []i32) (i: i8) = xs[i]
