-- One entry point for each kind of kernel, and for each path that the sizes choose among.

-- Composing affine maps is associative but does not commute.
def compose (a: u32, b: u32) (c: u32, d: u32) = (a * c, b * c + d)
def affine (x: i32) = (u32.i32 x * 2 + 1, u32.i32 x)

entry axpy [n] (xs: [n]f32) (ys: [n]f32) = map2 (\x y -> 2 * x + y) xs ys
entry total (xs: []f32) = f32.sum xs
entry composed (xs: []i32) = reduce compose (1, 0) (map affine xs)
entry sums (xs: []i32) = scan (+) 0 xs
entry compositions (xs: []i32) = (unzip (scan compose (1, 0) (map affine xs))).1
entry positive (xs: []i32) = filter (> 0) xs
entry reversed [n] (xs: [n]i32) = scatter (replicate n 0) (map (n - 1 -) (iota n)) xs

entry counts [n] (bins: i64) (xs: [n]i32) = hist (+) 0i32 bins (map i64.i32 xs) (replicate n 1)
entry weights (bins: i64) (xs: []i32) =
  let is = map i64.i32 xs
  in (hist (+) 0 bins is (map (\_ -> 0.5f32) xs), hist (+) 0 bins is (map (\_ -> 0.25f64) xs))
entry byte_sums (bins: i64) (xs: []i32) = hist (+) 0u8 bins (map i64.i32 xs) (map u8.i32 xs)
entry first_seen [n] (bins: i64) (xs: [n]i32) =
  let earlier (i: i64, x: i32) (j, y) = if i < j then (i, x) else (j, y)
  in unzip (hist earlier (i64.highest, 0) bins (map i64.i32 xs) (zip (iota n) xs))

entry row_sums (rows: [][]i32) = map i32.sum rows
entry column_sums (rows: [][]i32) = map i32.sum (transpose rows)
entry rows_composed (rows: [][]i32) = map (\row -> (composed row).1) rows
entry row_scans (rows: [][]i32) = map sums rows
entry centred (rows: [][]i32) =
  map (\row -> let squares = map (\x -> x * x) (sums row)
               let top = i32.maximum squares
               in map2 (\s r -> top - s + r) squares (reverse squares))
      rows
entry triangles (sizes: []i64) =
  map (\n -> let xs = scan (+) 0 (iota n) in i64.sum (map2 (^) xs (reverse xs))) sizes

entry product [n] [k] [m] (a: [n][k]f32) (b: [k][m]f32) =
  map (\row -> map (\column -> f32.sum (map2 (*) row column)) (transpose b)) a
entry shortest [n] [k] [m] (a: [n][k]i64) (b: [m][k]i64) =
  map (\row -> map (\other -> i64.minimum (map2 (+) row other)) b) a

entry gathered (xs: []f32) (is: []i64) = scan (+) 0 (map (\i -> xs[i]) is)
entry halves (xs: []f16) = map (\x -> f16.sqrt x * x) xs
entry running_triangles (sizes: []i64) = scan (+) 0 (triangles sizes)

entry transposed (rows: [][]i32) = copy (transpose rows)
entry column_scans (rows: [][]i32) = transpose (map sums (transpose rows))
entry window_sums [n] [m] (k: i64) (rows: [n][m]i32) =
  tabulate_2d (n - k + 1) (m - k + 1) (\i j ->
    i32.sum (tabulate k (\a -> i32.sum (tabulate k (\b -> rows[i + a, j + b])))))
entry torus [n] [m] (rows: [n][m]i32) =
  tabulate_2d n m (\i j ->
    rows[(i + 1) % n, j] - rows[(i - 1) % n, j] + rows[i, (j + 1) % m] * rows[i, (j - 1) % m])
entry pairs_composed (xs: []i32) (ys: []i32) = map (\x -> (composed (map (^ x) ys)).1) xs
entry ragged_composed (ends: []i64) (xs: []i32) =
  map2 (\from to -> (composed xs[from:to]).1) (init ends) (tail ends)
entry recurrences [m] (rows: [][m]i32) =
  map (\row -> loop xs = copy row for i < m - 1 do xs with [i + 1] = xs[i + 1] + xs[i]) rows
