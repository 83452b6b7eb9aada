-- ==
-- entry: element_row_and_slice
-- input { [[1, 2, 3], [4, 5, 6]] } output { [[7, 0, 9], [4, 0, -1]] }
entry element_row_and_slice (m: *[2][3]i32) =
  let m[1, 2] = -1
  let m[0] = [7, 8, 9]
  in m with [:, 1] = [0, 0]

-- ==
-- entry: inside_records
-- input { [1, 2] } output { [1, 20] [0, 5] 3 }
entry inside_records (xs: *[2]i32) =
  let r = {items = xs, points = replicate 2 {x = 0, y = 0}, count = 2}
  let r = r with items[1] = 20 with points[1].y = 5 with count = 3
  in (r.items, map (.y) r.points, r.count)

-- A constant is the same on every call, although a copy of it is updated.
-- ==
-- entry: literal_stays
-- input { 0i64 } output { [11, 2, 3] }
-- input { 2i64 } output { [1, 2, 13] }
entry literal_stays (i: i64) = let xs = [1, 2, 3] in xs with [i] = xs[i] + 10

-- `zip` gives a new array, whose columns are independent of their sources and of each other.
-- ==
-- entry: zipped_is_fresh
-- input { [1, 2] } output { [1, 2] [8, 2] [9, 2] }
entry zipped_is_fresh (xs: []i32) =
  let (a, b) = unzip (zip xs xs with [0] = (8, 9))
  in (xs, a, b)

-- Sharing that the program cannot see must survive a loop and a scatter too.
-- ==
-- entry: zipped_and_scattered
-- input { [1, 2] } output { [7, 2] [8, 1] [0, 0] [1, 2] }
entry zipped_and_scattered (xs: []i32) =
  let (a, b) = unzip (scatter (zip xs (reverse xs)) [0] [(7, 8)])
  let pairs = loop pairs = zip xs xs for i < 2 do pairs with [i] = (0, pairs[i].1)
  in (a, b, map (.0) pairs, map (.1) pairs)

-- ==
-- entry: insertion_sort
-- input { [3, 1, 4, 1, 5, 0] } output { [0, 1, 1, 3, 4, 5] }
-- input { empty([0]i32) } output { empty([0]i32) }
entry insertion_sort [n] (xs: *[n]i32) =
  loop xs for i < n do
    let x = xs[i]
    let (xs, j) = loop (xs, j) = (xs, i) while j > 0 && xs[j - 1] > x do
                    (xs with [j] = xs[j - 1], j - 1)
    in xs with [j] = x

-- ==
-- entry: in_one_branch
-- input { [1, 2] true } output { [0, 2] }
-- input { [1, 2] false } output { [1, 2] }
entry in_one_branch (xs: *[]i32) (clear: bool) = if clear then xs with [0] = 0 else xs

-- ==
-- entry: double_buffer
-- input { [1, 0, 0, 0] } output { [0, 2, 0, 8] [1, 0, 4, 0] }
entry double_buffer (xs: *[4]i32) =
  loop (front, back) = (xs, replicate 4 0) for i < 3 do
    (back with [i + 1] = 2 * front[i], front)

-- ==
-- entry: private_rows
-- input { [[1, 2], [3, 4]] } output { [[3, 2], [7, 4]] }
entry private_rows (m: [][]i32) = map (\row -> copy row with [0] = i32.sum row) m
