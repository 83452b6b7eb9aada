-- The programs that `peers.py` times, written plainly.

entry correlation [n] (xs: [n]f32) (ys: [n]f32) : f32 =
  let inner us vs = f32.sum (map2 (*) us vs)
  in inner xs ys / f32.sqrt (inner xs xs * inner ys ys)

entry damped_wave (ts: []f32) : []f32 =
  map (\t -> f32.exp (-t) * f32.sin (9 * t) + f32.tanh t) ts

entry drawdown (prices: []f32) : []f32 =
  map2 (-) (scan f32.max f32.lowest prices) prices

entry outliers (xs: []f32) : []f32 =
  filter (\x -> f32.abs (x - 0.5) > 0.35) xs

entry weighted_bins [n] (xs: [n]f32) (weights: [n]f32) : [100]f32 =
  hist (+) 0 100 (map (\x -> i64.f32 (100 * x)) xs) weights

entry standardise [n] [m] (table: [n][m]f32) : [n][m]f32 =
  map (\row ->
    let mean = f32.sum row / f32.i64 m
    let spread = f32.sqrt (f32.sum (map (\x -> (x - mean) * (x - mean)) row) / f32.i64 m)
    in map (\x -> (x - mean) / spread) row) table

entry column_peaks [n] [m] (table: [n][m]f32) : [m]f32 =
  map f32.maximum (transpose table)

entry density [n] [k] (grid: [n]f32) (samples: [k]f32) : [n]f32 =
  map (\x -> f32.sum (map (\s -> f32.exp (-50 * (x - s) * (x - s))) samples)) grid

-- The steps of Newton's method that each square root takes.
entry newton_steps (xs: []f32) : []i32 =
  map (\x ->
    let (_, steps) =
      loop (root, steps) = (1000f32, 0i32) while steps < 20 && f32.abs (root * root - x) > 1e-3 do
        ((root + x / root) / 2, steps + 1)
    in steps) xs

entry blur [n] [m] (image: [n][m]f32) : [n][m]f32 =
  iterate 10 (\old ->
    let at i j = old[i64.max 0 (i64.min (n - 1) i), i64.max 0 (i64.min (m - 1) j)]
    in tabulate_2d n m (\i j -> (at (i - 1) j + at (i + 1) j + at i (j - 1) + at i (j + 1) + at i j) / 5))
    image

-- The shortest way between each two places in at most two hops.
entry two_hops [n] (lengths: [n][n]f32) : [n][n]f32 =
  tabulate_2d n n (\i j -> f32.minimum (tabulate n (\k -> lengths[i, k] + lengths[k, j])))

entry power_method [n] (matrix: [n][n]f32) : [n]f32 =
  iterate 100 (\v ->
    let w = map (\row -> f32.sum (map2 (*) row v)) matrix
    let length = f32.sqrt (f32.sum (map2 (*) w w))
    in map (/ length) w)
    (replicate n 1)
