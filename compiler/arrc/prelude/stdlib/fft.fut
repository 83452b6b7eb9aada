-- | Discrete Fourier transforms of any length, with NumPy's signs and scaling, and convolution.
-- Powers of two are quickest.

-- | The complex number at `-k / n` of a half turn. It is computed in `f64` and rounded once.
local def turn 'part (k: i64) (n: i64) : complex part =
  num.cast (complex.polar 1 (-f64.pi * f64.i64 k / f64.i64 n))

-- | Stockham's FFT, for a power of two. It needs no bit reversal.
--
-- Before each round, element `j * 2 * m + k` is frequency `j` of the subsequence `k::2 * m`.
local #[foreign(fft)]
def stockham [n] 'part (zs: [n](complex part)) : *[n](complex part) =
  let half = n / 2
  let twiddles = tabulate half (\k -> turn k half)
  in loop zs = copy zs for round < ceil_log2 n do
       let m = half >> round
       let butterfly i =
         let jm = i & -m
         let (even, odd) = (at zs (i + jm), at twiddles jm * at zs (i + jm + m))
         in (even + odd, even - odd)
       let (low, high) = unzip (tabulate half butterfly)
       in #[unsafe] sized n (low ++ high)

-- | The circular convolution of two arrays whose length is a power of two.
local def circular [n] 'part (a: [n](complex part)) (b: [n](complex part)) : *[n](complex part) =
  let product = map2 (\x y -> conj (x * y)) (stockham a) (stockham b)
  in map (\z -> complex.scale (1 / num.cast n) (conj z)) (stockham product)

local def padded [n] 'number 'part (m: i64) (xs: [n]number) : *[m](complex part) =
  tabulate m (\k -> if k < n then num.cast (at xs k) else 0)

-- | Bluestein's algorithm: a transform of any length is a convolution with a chirp.
local def bluestein [n] 'part (zs: [n](complex part)) : *[n](complex part) =
  let m = 1 << ceil_log2 (2 * n - 1)
  let chirp = tabulate n (\k -> turn (k * k % (2 * n)) n)
  let kernel = tabulate m (\k -> let d = i64.min k (m - k) in if d < n then conj (at chirp d) else 0)
  in map2 (*) chirp (take n (circular (padded m (map2 (*) zs chirp)) kernel))

local #[foreign(fft)]
def forward [n] 'part (zs: [n](complex part)) : *[n](complex part) =
  if n & (n - 1) == 0 then stockham zs else bluestein zs

local #[foreign(ifft)]
def backward [n] 'part (zs: [n](complex part)) : *[n](complex part) =
  map (\z -> complex.scale (1 / num.cast n) (conj z)) (forward (map conj zs))

local #[foreign(fftn)]
def forward_2d [m] [n] 'part (zs: [m][n](complex part)) : *[m][n](complex part) =
  copy (transpose (map forward (transpose (map forward zs))))

local #[foreign(fftn)]
def forward_3d [l] [m] [n] 'part (zs: [l][m][n](complex part)) : *[l][m][n](complex part) =
  let columns = map forward (transpose (map (\plane -> flatten (forward_2d plane)) zs))
  in map (\plane -> unflatten plane) (transpose columns)

local #[foreign(rfft)]
def forward_real [n] 'part (xs: [n]part) : *[n / 2 + 1](complex part) =
  padded (n / 2 + 1) (forward (map num.cast xs) : [n](complex part))

-- | Applies a transform. Its matrix is symmetric, so its adjoint is the transform again, conjugated.
local def symmetric 't (conjugated: t -> t) (transform: t -> t) (x: t) : *t =
  copy (with_vjp transform (\_ y' -> conjugated (transform (conjugated y'))) x)

-- | The discrete Fourier transform of real or complex numbers.
--
-- >>> fft [1, 2, 0, 0]
-- [3, 1-2j, -1, 1+2j]
def fft [n] 'number 'part (xs: [n]number) : *[n](complex part) =
  symmetric (map conj) forward (map num.cast xs)

-- | The inverse of `fft`.
--
-- >>> ifft (fft [1, 2, 3])
-- [1+0j, 2+0j, 3+0j]
def ifft [n] 'number 'part (xs: [n]number) : *[n](complex part) =
  symmetric (map conj) backward (map num.cast xs)

-- | The transform of real numbers, without the negative frequencies, which mirror the others.
--
-- >>> rfft [1, 2, 0, 0]
-- [3, 1-2j, -1]
#[inline]
def rfft [n] 'real 'part (xs: [n]real) : *[n / 2 + 1](complex part) =
  let adjoint _ zs' = map real (forward (padded n (map conj zs')))
  in copy (with_vjp forward_real adjoint (map num.cast xs))

-- | The `n` real numbers whose `rfft` is given. Missing frequencies count as zero.
--
-- >>> irfft 3 (rfft [1, 2, 3])
-- [1.0, 2.0, 3.0]
#[foreign(irfft)]
def irfft [m] 'part (n: i64) (zs: [m](complex part)) : *[n]part =
  let mirrored k =
    let d = i64.min k (n - k)
    in if d >= m then 0 else if d < k then conj (at zs d) else at zs d
  in map real (backward (tabulate n mirrored))

-- | The transform of a matrix along both dimensions.
--
-- >>> fft2 [[1, 2], [3, 4]]
-- [[10+0j, -2+0j], [-4+0j, 0j]]
def fft2 [m] [n] 'number 'part (xs: [m][n]number) : *[m][n](complex part) =
  symmetric (map (map conj)) forward_2d (map (map num.cast) xs)

-- | The inverse of `fft2`.
--
-- >>> ifft2 [[10, -2], [-4, 0]]
-- [[1+0j, 2+0j], [3+0j, 4+0j]]
def ifft2 [m] [n] 'number 'part (xs: [m][n]number) : *[m][n](complex part) =
  map (map (\z -> complex.scale (1 / num.cast (m * n)) (conj z))) (fft2 (map (map conj) xs))

-- | The transform along three dimensions. For more, `map` and `transpose` combine these.
--
-- >>> fft3 [[[1, 2]], [[3, 4]]]
-- [[[10+0j, -2+0j]], [[-4+0j, 0j]]]
def fft3 [l] [m] [n] 'number 'part (xs: [l][m][n]number) : *[l][m][n](complex part) =
  symmetric (map (map (map conj))) forward_3d (map (map (map num.cast)) xs)

-- | The inverse of `fft3`.
--
-- >>> ifft3 [[[10, -2]], [[-4, 0]]]
-- [[[1+0j, 2+0j]], [[3+0j, 4+0j]]]
def ifft3 [l] [m] [n] 'number 'part (xs: [l][m][n]number) : *[l][m][n](complex part) =
  let undo z = complex.scale (1 / num.cast (l * m * n)) (conj z)
  in map (map (map undo)) (fft3 (map (map (map conj)) xs))

-- | The frequency of each element of `fft`, for `n` samples that are `spacing` apart.
--
-- >>> fftfreq 4 0.5
-- [0.0, 0.5, -1.0, -0.5]
def fftfreq 'float (n: i64) (spacing: float) : *[n]float =
  tabulate n (\k -> num.cast (f64.i64 (if 2 * k < n then k else k - n) / f64.i64 n) / spacing)

-- | The frequency of each element of `rfft`.
--
-- >>> rfftfreq 4 0.5
-- [0.0, 0.5, 1.0]
def rfftfreq 'float (n: i64) (spacing: float) : *[n / 2 + 1]float =
  tabulate (n / 2 + 1) (\k -> num.cast (f64.i64 k / f64.i64 n) / spacing)

local def full_length (n: i64) (m: i64) =
  assert ((n > 0 && m > 0) `otherwise` "an empty array cannot be convolved") (n + m - 1)

-- | The full convolution, summed directly, so it is exact on integers.
--
-- >>> convolve [1, 2, 3] [1, 1]
-- [1, 3, 5, 3]
def convolve [n] [m] 'number (a: [n]number) (b: [m]number) : *[n + m - 1]number =
  let (long, short) = if n >= m then (a, b) else (b, a)
  let term i j = if 0 <= i - j && i - j < length long then at long (i - j) * at short j else 0
  in sized (n + m - 1) (tabulate (full_length n m) (\i -> total (map (term i) (indices short))))
     |> copy

-- | `convolve` by way of the FFT, which is quicker if both arrays have hundreds of elements.
--
-- >>> fftconvolve [1, 2, 3] [1, 1]
-- [1.0, 3.0, 5.0, 3.0]
def fftconvolve [n] [m] 'part (a: [n]part) (b: [m]part) : *[n + m - 1]part =
  let size = 1 << ceil_log2 (full_length n m)
  let product : [size](complex part) = circular (padded size a) (padded size b)
  in map real (take (n + m - 1) product)
