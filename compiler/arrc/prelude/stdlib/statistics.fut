-- | Statistics. Sums are taken in `f64`, whatever the type of the data.

-- | The arithmetic mean; NaN if there is no element.
--
-- >>> mean [1, 2, 6]
-- 3.0
def mean [n] 'real 'float (xs: [n]real) : float = num.cast (f64.sum (map to_f64 xs) / f64.i64 n)

local def centred [n] 'real (xs: [n]real) : *[n]f64 =
  let centre : f64 = mean xs
  in map (\x -> to_f64 x - centre) xs

-- | The variance: the mean squared distance from the mean. Like NumPy's, it divides by `n`.
--
-- >>> var [1, 3, 5, 7]
-- 5.0
def var [n] 'real 'float (xs: [n]real) : float = mean (map (\d -> d * d) (centred xs))

-- | The standard deviation: the square root of `var`.
--
-- >>> std [1, 5]
-- 2.0
def std [n] 'real 'float (xs: [n]real) : float = num.cast (f64.sqrt (var xs))

-- | The covariance of each pair of variables, which are rows. Like NumPy's, it divides by `n - 1`.
--
-- >>> cov [[0, 1, 2], [4, 2, 0]]
-- [[1.0, -2.0], [-2.0, 4.0]]
def cov [m] [n] 'real 'float (variables: [m][n]real) : *[m][m]float =
  let rows = map centred variables
  in map (map (\s -> num.cast (s / f64.i64 (i64.max 0 (n - 1))))) (matmul rows (transpose rows))

-- | Pearson's correlation of each pair of variables, which are rows.
--
-- >>> corrcoef [[0, 1, 2], [4, 2, 0]]
-- [[1.0, -1.0], [-1.0, 1.0]]
def corrcoef [m] [n] 'real 'float (variables: [m][n]real) : *[m][m]float =
  let c : [m][m]f64 = cov variables
  let spreads = map f64.sqrt (diagonal c)
  let clamp (r: f64) = if r > 1 then 1 else if r < -1 then -1 else r
  in map2 (\row a -> map2 (\x b -> num.cast (clamp (x / a / b))) row spreads) c spreads

-- | `n` evenly spaced numbers, of which the first is `start` and the last `stop`.
--
-- >>> linspace 0 1 5
-- [0.0, 0.25, 0.5, 0.75, 1.0]
def linspace 'float (start: float) (stop: float) (n: i64) : *[n]float =
  let step = (to_f64 stop - to_f64 start) / f64.i64 (i64.max 1 (n - 1))
  in tabulate n (\i ->
       if i > 0 && i == n - 1 then stop else num.cast (to_f64 start + f64.i64 i * step))

-- | How many elements fall in each of `bins` equal parts of a range, and the edges of those parts.
-- The last part includes its upper edge. Elements outside the range, and NaN, are left out.
--
-- >>> histogram_range 2 (0, 4) [0, 1, 2, 4, 9]
-- ([2, 2], [0.0, 2.0, 4.0])
def histogram_range [n] 'real (bins: i64) (low: f64, high: f64) (xs: [n]real)
    : (*[bins]i64, *[bins + 1]f64) =
  let usable = bins > 0 && low < high && !(f64.isinf (high - low))
  let scale = assert (usable `otherwise` "a histogram needs a bin, and a finite range that is not empty")
                (f64.i64 bins / (high - low))
  let edges = linspace low high (bins + 1)
  let bin (x: f64) =
    if !(low <= x && x <= high) then -1
    else -- Rounding may put the guess one bin off.
         let guess = i64.min (bins - 1) (i64.f64 ((x - low) * scale))
         in guess - i64.bool (x < at edges guess)
                  + i64.bool (guess < bins - 1 && x >= at edges (guess + 1))
  in (hist (+) 0 bins (map (\x -> bin (to_f64 x)) xs) (replicate n 1), edges)

-- | `histogram_range` from the smallest element to the largest. It fails on NaN and infinity.
--
-- >>> histogram 3 [1, 2, 2, 7]
-- ([3, 0, 1], [1.0, 3.0, 5.0, 7.0])
def histogram [n] 'real (bins: i64) (xs: [n]real) : (*[bins]i64, *[bins + 1]f64) =
  let (low, high) = (f64.minimum (map to_f64 xs), f64.maximum (map to_f64 xs))
  let range = if any is_nan xs then (f64.nan, f64.nan)
              else if n == 0 then (0, 1)
              else if low == high then (low - 0.5, high + 0.5)
              else (low, high)
  in histogram_range bins range xs

-- | The value at `x` of the broken line through the points `xs` and `ys`, which is level beyond its
-- ends. `xs` must rise.
--
-- >>> map (interp [0, 2, 3] [0, 10, 0]) [-1, 1, 2.5]
-- [0.0, 5.0, 5.0]
def interp [n] 'float (xs: [n]float) (ys: [n]float) (x: float) : float =
  let k = assert ((n > 0) `otherwise` "`interp` needs at least one point") (searchsorted_right xs x)
  in if is_nan x then x
     else if k == 0 then at ys 0
     else if k == n then at ys (n - 1)
     else let (x0, y0, y1) = (at xs (k - 1), at ys (k - 1), at ys k)
          let y = y0 + (y1 - y0) / (at xs k - x0) * (x - x0)
          -- A point keeps its value beside a NaN, and an infinite value holds up to the next point.
          in if !(is_nan y) then y else if x == x0 then y0 else y0 + y1
