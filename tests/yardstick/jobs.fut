-- Whole jobs, in the plain style that users write. `test_jobs.py` holds them to their figures.

def inner [n] (us: [n]f32) (vs: [n]f32) = f32.sum (map2 (*) us vs)

def sparse_product [entries] (offsets: []i64) (indices: [entries]i32) (data: [entries]f32)
                   (vector: []f32) =
  tabulate (length offsets - 1) (\row ->
    let (from, to) = (offsets[row], offsets[row + 1])
    in inner data[from:to] (map (\column -> vector[column]) indices[from:to]))

def attention [n] [d] (queries: [n][d]f32) (keys: [n][d]f32) (values: [n][d]f32) =
  let attend query =
    let logits = map (\key -> inner query key / f32.sqrt (f32.i64 d)) keys
    let largest = f32.maximum logits
    let shares = map (\logit -> f32.exp (logit - largest)) logits
    let whole = f32.sum shares
    in map (\feature -> inner shares feature / whole) (transpose values)
  in map attend queries

def correlate [h] [w] [k] (picture: [h][w]f32) (taps: [k][k]f32) =
  let at y x =
    f32.sum (tabulate k (\dy -> f32.sum (tabulate k (\dx -> taps[dy, dx] * picture[y + dy, x + dx]))))
  in tabulate_2d (h - k + 1) (w - k + 1) at

def diffuse [n] (steps: i32) (cube: [n][n][n]f32) =
  let is_face i = i == 0 || i == n - 1
  in loop u = cube for _step < steps do
       tabulate_3d n n n (\z y x ->
         if is_face z || is_face y || is_face x then u[z, y, x]
         else (u[z - 1, y, x] + u[z + 1, y, x] + u[z, y - 1, x] + u[z, y + 1, x]
               + u[z, y, x - 1] + u[z, y, x + 1]) / 6)

def symmetrise [n] (matrix: [n][n]f32) = map2 (map2 (+)) (transpose matrix) matrix

def integral_image (pixels: [][]i32) =
  let along_rows = map (scan (+) 0)
  in pixels |> along_rows |> transpose |> map (scan (+) 0) |> transpose

def batched_products [n] [k] (lefts: [n][k][k]f32) (rights: [n][k][k]f32) =
  map2 (\left right -> map (\row -> map (inner row) (transpose right)) left) lefts rights

def k_means [n] [k] [d] (steps: i32) (points: [n][d]f32) (first: [k][d]f32) =
  let distance p q = f32.sum (map2 (\a b -> (a - b) * (a - b)) p q)
  let nearer (a: f32, i: i64) (b, j) = if b < a then (b, j) else (a, i)
  in loop means = first for _step < steps do
       let owner p = (reduce nearer (f32.inf, 0) (zip (map (distance p) means) (iota k))).1
       let owners = map owner points
       let sizes = hist (+) 0 k owners (replicate n 1f32)
       let totals = hist (map2 (+)) (replicate d 0) k owners points
       in map2 (\total size -> map (/ size) total) totals sizes

-- Thomas's algorithm, for systems with -1 on either side of the diagonal.
def thomas [n] [m] (diagonals: [n][m]f32) (loads: [n][m]f32) =
  let solve diagonal load =
    let (pivots, x) =
      loop (pivots, x) = (copy diagonal, copy load) for i in 1..<m do
        let factor = 1 / pivots[i - 1]
        in (pivots with [i] = pivots[i] - factor, x with [i] = x[i] + factor * x[i - 1])
    let x[m - 1] = x[m - 1] / pivots[m - 1]
    in loop x for back < m - 1 do
         let i = m - 2 - back in x with [i] = (x[i] + x[i + 1]) / pivots[i]
  in map2 solve diagonals loads

def group_means [n] (groups: i64) (keys: [n]i64) (values: [n]f64) =
  let add (sum, count) (more, others) = (sum + more, count + others)
  in hist add (0, 0f64) groups keys (map (\value -> (value, 1)) values)
     |> map (\(sum, count) -> sum / f64.max 1 count)

def two_layers [n] [a] [b] [c] (inputs: [n][a]f32) (hidden: [b][a]f32) (last: [c][b]f32) =
  map (\x -> let h = map (inner x >-> f32.tanh) hidden in map (inner h >-> f32.tanh) last) inputs

def floyd_warshall [n] (steps: i64) (lengths: [n][n]f32) =
  loop best = lengths for via < i64.min n steps do
    tabulate_2d n n (\i j -> f32.min best[i, j] (best[i, via] + best[via, j]))

-- Others of these kinds

def potentials [n] (xs: [n]f32) (masses: [n]f32) =
  map (\x -> f32.sum (map2 (\y mass -> mass / (1 + (x - y) * (x - y))) xs masses)) xs

def blur [h] [w] (picture: [h][w]f32) =
  let at y x = picture[i64.max 0 (i64.min y (h - 1)), i64.max 0 (i64.min x (w - 1))]
  in tabulate_2d h w (\y x -> at y x + at (y - 1) x + at (y + 1) x + at y (x - 1) + at y (x + 1))

def run_lengths (counts: []i64) (values: []i32) =
  (flatmap' (\(count, value) -> replicate count value) (zip counts values)).3
