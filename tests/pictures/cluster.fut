-- A program of the size that users look at: it standardises points, clusters them, and summarises.

def mean [n] (v: [n]f32) = f32.sum v / f32.i64 n

def standardise [n] (v: [n]f32) =
  let centre = mean v
  let spread = f32.sqrt (mean (map (\x -> (x - centre) ** 2) v))
  in map (\x -> (x - centre) / spread) v

def distance [d] (a: [d]f32) (b: [d]f32) =
  f32.sum (map2 (\x y -> (x - y) * (x - y)) a b)

def nearest [k] [d] (centres: [k][d]f32) (point: [d]f32) =
  let closer (r, i) (r', i') = if r' < r then (r', i') else (r, i)
  let distances = map (distance point) centres
  in reduce closer (f32.inf, 0) (zip distances (iota k))

def recentre [n] [d] (k: i64) (points: [n][d]f32) (labels: [n]i64) =
  let sizes = hist (+) 0 k labels (replicate n 1f32)
  let sums = hist (map2 (+)) (replicate d 0) k labels points
  in map2 (\size -> map (/ f32.max 1 size)) sizes sums

def cluster [n] [d] (k: i64) (limit: i32) (raw: [n][d]f32) =
  let points = transpose (map standardise (transpose raw))
  let (centres, _, rounds) =
    loop (centres, moved, rounds) = (take k points, f32.inf, 0)
    while moved > 1e-4 && rounds < limit do
      let (_, labels) = unzip (map (nearest centres) points)
      let centres' = recentre k points labels
      let moved' = f32.maximum (map2 distance centres centres')
      in (centres', moved', rounds + 1)
  let (errors, labels) = unzip (map (nearest centres) points)
  let lo = f32.minimum errors
  let hi = f32.maximum errors
  let bins = map (\e -> i64.f32 (9 * (e - lo) / (hi - lo))) errors
  let counts = hist (+) 0 10 bins (replicate n 1i64)
  let cumulative = scan (+) 0 counts
  let cutoff = mean errors * 3
  let outliers = filter (\i -> errors[i] > cutoff) (iota n)
  let cleaned =
    if length outliers > 0
    then scatter (copy labels) outliers (map (const (-1)) outliers)
    else labels
  in (centres, cleaned, cumulative, rounds)
