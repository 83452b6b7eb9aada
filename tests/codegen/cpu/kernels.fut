-- Kernels that between them take every path of the CPU's code generator. Each is compared with
-- the interpreter. Arguments hold whole numbers from -9 to 9, so that sums are exact in any order.

-- Outputs

entry every_output [n] (xs: [n]i32) =
  let ys = map (\x -> x * x - 3) xs
  in (ys, i32.sum ys, scan (+) 0 ys, filter (> 9) ys, hist (+) 0 3 (map i64.i32 xs) ys)

def compose (a: i32, b: i32) (c: i32, d: i32) = (a * c, b * c + d)

entry ordered [n] (xs: [n]i32) (ys: [n]i32) =
  let steps = map2 (\x y -> (2 * x + 1, y)) xs ys
  in (reduce compose (1, 0) steps, unzip (scan compose (1, 0) steps))

entry first_least [n] (xs: [n]f32) =
  reduce (\(a, i) (b, j) -> if b < a then (b, j) else (a, i)) (f32.inf, -1) (zip xs (iota n))

entry operator_with_a_loop (xs: []i32) =
  let gcd a b = (loop (a, b) = (i32.abs a, i32.abs b) while b != 0 do (b, a % b)).0
  in (reduce gcd 0 (map (* 6) xs), scan gcd 0 (map (* 6) xs))

entry filters_of_every_width [n] (xs: [n]f64) (ys: [n]i8) (zs: [n]f32) =
  (unzip (filter (\(x, _) -> x > 0) (zip xs zs)), filter (< 2) ys, filter id (map (> 0) zs))

entry scattered [n] (xs: [n]i64) =
  scatter (replicate n 0) (map2 (\i x -> if x > -5 then n - 1 - i else x) (iota n) xs) xs

entry bins_of_floats [n] (xs: [n]f32) = hist f32.max f32.lowest 7 (map i64.f32 xs) (map (* 2) xs)

entry long_body_with_a_remainder (xs: []f32) =
  let ys = map (\x -> f32.round (f32.exp (x / 4))) xs
  in (f32.sum ys, scan (+) 0 ys, filter (> 1) ys)

-- Rows

entry along_rows (rows: [][]i32) = (map i32.sum rows, map (scan (+) 0) rows)

entry down_columns (rows: [][]i32) =
  (map i32.sum (transpose rows), transpose (map (scan i32.max i32.lowest) (transpose rows)))

entry ordered_down_columns (rows: [][]i32) =
  unzip (map (\column -> reduce compose (1, 0) (map (\x -> (3, x)) column)) (transpose rows))

entry centred (rows: [][]f32) = map (\row -> let top = f32.maximum row in map (top -) row) rows

entry transposed (rows: [][]i16) = map (map (+ 1)) (transpose rows)

entry short_rows (points: [][3]f32) = map (\p -> map (* f32.sum p) p) points

-- Stencils

entry bordered [n] [m] (grid: [n][m]f32) =
  tabulate_2d n m (\i j ->
    if i == 0 || j == 0 || i == n - 1 || j == m - 1
    then grid[i, j]
    else grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1] + 2 * grid[i, j + 1])

entry clamped [n] (xs: [n]u8) = tabulate n (\i -> xs[i64.max 0 (i - 2)] - xs[i64.min (n - 1) (i + 3)])

entry periodic [n] (xs: [n]f64) = tabulate n (\i -> xs[(i - 1) % n] + 2 * xs[(i + 5) % n])

entry flat_grid [n] [m] (grid: [n][m]i32) = tabulate (n * m) (\k -> grid[k / m, m - 1 - k % m])

entry joined [n] (xs: [n]i32) = tabulate (2 * n) (\i -> if i < n then xs[i] else xs[2 * n - 1 - i])

entry narrow_index [n] (xs: [n]i32) =
  map (\i -> let k = i8.i64 (i + 100) in if k > 110 then xs[k - 111] else i32.i8 k) (iota n)

entry window [n] (xs: [n]f32) (weights: [5]f32) =
  tabulate n (\i ->
    f32.sum (tabulate 5 (\k -> if 0 <= i + k - 2 && i + k - 2 < n then weights[k] * xs[i + k - 2] else 0)))

entry clamped_window [n] (xs: [n]i32) =
  tabulate n (\i -> loop s = 0 for k < 7 do 2 * s + xs[i64.max 0 (i64.min (n - 1) (i + k - 3))])

-- Lanes that part ways

entry collatz (xs: []i32) =
  map (\x ->
    (loop (x, k) = (x * x + 1, 0i32) while x != 1 do (if x % 2 == 0 then x / 2 else 3 * x + 1, k + 1)).1) xs

entry uneven_loops [n] (xs: [n]i64) =
  map (\x -> loop s = x for k < x do if s > 20 then s / (k + 1) else s + xs[(s * k) % n]) xs

entry guarded_division [n] (xs: [n]i64) (ys: [n]i64) =
  map2 (\x y -> if y == 0 then x else (x << 40) / y + x % y + x // y) xs ys

entry conversions (xs: []i64) =
  unzip (map (\x -> let y = f32.i64 (x << 4 * (x + 3)) in (y, i64.f32 (y * 1.5))) xs)

entry flags (xs: []f16) = map (\x -> loop odd = x > 0 for k < i32.f16 x do odd != (k % 3 == 0)) xs

entry private_table (xs: []i32) =
  map (\x ->
    let table = loop t = replicate 6 x for k < 9 do t with [(i64.i32 x * k) % 6] = t[k % 6] + 1
    in i32.sum table) xs

entry private_state [n] (xs: [n]i32) =
  let m = n % 5 + 2
  in map (\x ->
       i32.sum (loop v = tabulate m (\k -> x + i32.i64 k) for _t < 3 do tabulate m (\k -> v[k] - v[(k + 1) % m] * 2))) xs

entry irregular (xs: []i64) = map (\x -> i64.sum (filter (> 2) (scan (+) 0 (iota (x * x))))) xs

-- Products

entry product [n] [k] [m] (a: [n][k]f32) (b: [k][m]f32) =
  map (\row -> map (\column -> f32.sum (map2 (*) row column)) (transpose b)) a

entry least_sums [n] [k] [m] (a: [n][k]i32) (b: [m][k]i32) =
  map (\row -> map (\other -> i32.minimum (map2 (+) row other)) b) a

entry layer [n] [k] [m] (a: [n][k]f64) (b: [k][m]f64) (bias: [m]f64) =
  tabulate_2d n m (\i j -> f64.max 0 (loop s = bias[j] for t < k do s + a[i, t] * b[t, j]))

entry closest [n] [k] [m] (points: [n][k]f32) (centres: [m][k]f32) =
  let gap p c = f32.sum (map2 (\a b -> (a - b) * (a - b)) p c)
  in map (\p -> (first_least (map (gap p) centres)).1) points

entry all_pairs (points: [][2]f32) =
  map (\p -> f32.sum (map (\q -> f32.abs (p[0] - q[0]) * (p[1] - q[1])) points)) points

entry two_layers [n] [k] [m] (xs: [n][k]i32) (weights: [m][k]i32) =
  let dot a b = i32.sum (map2 (*) a b)
  in map (\x -> let hidden = map (dot x) weights
                let top = i32.maximum (map (\w -> dot w w - dot x w) weights)
                in map (\column -> dot hidden column % 7 - top) (transpose weights)) xs

entry recurrences [n] [m] (rows: [n][m]i32) =
  map (\row -> loop r = copy row for i < m - 1 do r with [i + 1] = r[i + 1] - r[i] / 2) rows

entry windows [n] [m] (image: [n][m]i32) =
  let k = n % 3 + 1
  in tabulate_2d (i64.max 0 (n - k + 1)) (i64.max 0 (m - k + 1)) (\i j ->
       i32.sum (tabulate k (\a -> i32.sum (tabulate k (\b -> image[i + a, j + b] * image[a, b])))))

-- Memory order

entry joined_axes [n] [k] [m] (cube: [n][k][m]f32) (scales: [n]f32) =
  (map2 (\plane s -> map (map (* s)) plane) cube scales, map (map (map (+ 1))) cube)

entry life [n] [m] (cells: [n][m]i8) =
  tabulate_2d n m (\i j ->
    let at a b = cells[(i + a) % n, (j + b) % m]
    in i8.bool (at (-1) (-1) + at 0 1 + at 1 0 > cells[i, j]))

entry batched_product [b] [n] [m] (xs: [b][n][n]i32) (ys: [b][n][m]i32) =
  map2 (\x y -> map (\row -> map (\column -> i32.sum (map2 (*) row column)) (transpose y)) x) xs ys
