-- Each failure is followed by a call that succeeds.

-- ==
-- entry: gather
-- input { [1, 2] [0i64, 2i64] } error: index \[2\] is out of bounds.*\[2\]
-- input { [1, 2] [-1i64] } error: index \[-1\]
-- input { [1, 2] [1i64] } output { [2] }
entry gather (xs: []i32) (is: []i64) = map (\i -> xs[i]) is

-- ==
-- entry: update
-- input { [1] 1i64 } error: out of bounds
-- input { [1] 0i64 } output { [0] }
entry update (xs: *[]i32) (i: i64) = xs with [i] = 0

-- ==
-- entry: slice
-- input { [1, 2] 1i64 3i64 } error: slice \[1:3\]
-- input { [1, 2] 2i64 1i64 } error: slice \[2:1\]
-- input { [1, 2] 0i64 1i64 } output { [1] }
entry slice (xs: []i32) (from: i64) (to: i64) = xs[from:to]

-- ==
-- entry: quotients
-- input { [1, 0] } error: division by zero
-- input { [1, 2] } output { 15 }
entry quotients (xs: []i32) = i32.sum (map (10 /) xs)

-- ==
-- entry: asserted
-- input { [1, -1] } error: x > 0
-- input { [1, 1] } output { [1, 2] }
entry asserted (xs: []i32) = scan (+) 0 (map (\x -> assert (x > 0) x) xs)

-- ==
-- entry: coerced
-- input { [[1, 0], [1, 1]] } error: shape \[2\].*shape \[1\]
-- input { [[1, 0], [0, 3]] } output { [[1], [3]] }
entry coerced (rows: [][]i32) = map (\row -> filter (> 0) row :> [1]i32) rows

-- ==
-- entry: sizes
-- input { -1i64 1i64 } error: negative size -1
-- input { 4294967296i64 4294967296i64 } error: too large|memory
-- input { 2i64 3i64 } output { 6i64 }
entry sizes (n: i64) (m: i64) = length (flatten (replicate n (replicate m ([] : [0]u8))))

-- ==
-- entry: range
-- input { 3 1 } error: range 3\.\.<1
-- input { 1 3 } output { [1, 2] }
entry range (a: i32) (b: i32) = a..<b

-- ==
-- entry: hole
-- input { false } error: hole
-- input { true } output { [1] }
entry hole (known: bool) : []i32 = if known then [1] else ??? : [1]i32

-- An error inside the prelude points at the user's call.
-- ==
-- entry: in_prelude
-- input { empty([0]i32) } error: run_time.fut:\d+:32
-- input { [4] } output { 4 }
entry in_prelude (xs: []i32) = head xs

-- Work that would fail must stay where it does not run.
-- ==
-- entry: never_reached
-- input { empty([0]i32) 0 } output { empty([0]i32) 0 0 }
entry never_reached (xs: []i32) (zero: i32) =
  ( map (+ 1 / 1) (map (\x -> x + 1 / zero) xs)
  , loop s = 0 for _i < zero do s + xs[0]
  , if zero == 0 then 0 else 1 / zero
  )

-- ==
-- entry: reshaped
-- input { empty([0]i32) 4294967296i64 } error: too large
-- input { [1] -1i64 } error: negative size -1
-- input { [1] 1i64 } output { [[1]] }
entry reshaped (xs: []i32) (n: i64) = unflatten (xs :> [n * n]i32)

-- ==
-- entry: slice_update
-- input { [1, 2, 3] [7, 8] 1i64 } error: shape \[2\].*shape \[1\]
-- input { [1, 2, 3] [7, 8] 2i64 } output { [7, 8, 3] }
entry slice_update (xs: *[]i32) (ys: []i32) (n: i64) = xs with [:n] = sized n ys

-- ==
-- entry: computed_size
-- input { [1] [1] } error: its type says 2
-- input { [1] [1, 2] } output { 3 }
entry computed_size [n] (xs: [n]i32) (ys: [n + 1]i32) = xs[0] + ys[n]
