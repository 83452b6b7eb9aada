-- | Linear algebra on dense matrices. These are also in the module `linalg`.
--
-- A matrix that has no inverse, or no such factors, gives a result that is all NaN. That is no
-- error, so one bad matrix does not stop a batch.

-- | The identity matrix.
--
-- >>> eye 2
-- [[1, 0], [0, 1]]
def eye 'number (n: i64) : *[n][n]number = tabulate_2d n n (\i j -> if i == j then 1 else 0)

-- | The diagonal of a square matrix.
--
-- >>> diagonal [[1, 2], [3, 4]]
-- [1, 4]
def diagonal [n] 't (a: [n][n]t) : *[n]t = tabulate n (\i -> #[unsafe] a[i, i])

-- | The sum of the products of two vectors' elements. Like NumPy's, it conjugates neither.
--
-- >>> dot [1, 2] [3, 4]
-- 11
def dot [n] 'number (xs: [n]number) (ys: [n]number) : number = total (map2 (*) xs ys)

-- | The product of each element of one vector with each of another.
--
-- >>> outer [1, 2] [3, 4]
-- [[3, 4], [6, 8]]
def outer [m] [n] 'number (xs: [m]number) (ys: [n]number) : *[m][n]number =
  map (\x -> map (x *) ys) xs

-- | A matrix times a vector.
--
-- >>> matvec [[1, 2], [3, 4]] [1, 1]
-- [3, 7]
def matvec [m] [n] 'number (a: [m][n]number) (xs: [n]number) : *[m]number = map (dot xs) a

-- | The product of two matrices.
--
-- >>> matmul [[1, 2], [3, 4]] [[0, 1], [1, 0]]
-- [[2, 1], [4, 3]]
def matmul [m] [n] [p] 'number (a: [m][n]number) (b: [n][p]number) : *[m][p]number =
  map (\row -> map (dot row) (transpose b)) a

local def size_of 'number (x: number) : f64 = num.magnitude x

-- | Within a factor of 1.5 of `size_of`, and needs no square root.
local def rough_size 'number (x: number) : f64 = f64.abs (num.cast x) + f64.abs (num.imag x)

local def largest [n] 'number (xs: [n]number) : f64 = f64.maximum (map size_of xs)

-- | The Euclidean length. It neither overflows nor underflows on the way. The Frobenius norm of a
-- matrix is `norm (flatten a)`.
--
-- >>> norm [3, 4]
-- 5.0
def norm [n] 'number 'float (xs: [n]number) : float =
  let top = largest xs
  let scale = if top > 1e140 then 2 ** -600 else if top < 1e-140 then 2 ** 600 else 1
  let square (x: number) =
    let (re, im) : (f64, f64) = (num.cast x * scale, num.imag x * scale) in re * re + im * im
  in num.cast (f64.sqrt (f64.sum (map square xs)) / scale)

-- | The `p`-norm, for `p` from 1 to infinity.
--
-- >>> [norm_p 1 [3, -4], norm_p f64.inf [3, -4]]
-- [7.0, 4.0]
def norm_p [n] 'number 'float (p: f64) (xs: [n]number) : float =
  let top = assert ((p >= 1) `otherwise` "a norm needs a `p` of 1 or more") (f64.max 0 (largest xs))
  in num.cast (if any (\x -> x != x) xs then f64.nan
               else if p == f64.inf || top == 0 || top == f64.inf then top
               else top * f64.sum (map (\x -> (size_of x / top) ** p) xs) ** (1 / p))

-- Triangular systems

-- | Back substitution. A zero on the diagonal gives infinity or NaN.
local def substitute [n] [w] 'inexact (u: [n][w]inexact) (b: [n]inexact) : *[n]inexact =
  loop x = copy b for step < n do
    let k = n - 1 - step
    in #[unsafe]
       let known = loop sum = 0 for j < step do sum + u[k, k + 1 + j] * x[k + 1 + j]
       in x with [k] = (x[k] - known) / u[k, k]

local def unless [n] 'inexact (failed: bool) (xs: [n]inexact) : *[n]inexact =
  map (\x -> if failed then not_a_number else x) xs

-- | The `x` for which `u` times `x` is `b`. Only the upper triangle of `u` is read.
--
-- >>> solve_upper [[2, 1], [0, 4]] [4, 8]
-- [1.0, 2.0]
def solve_upper [n] 'inexact (u: [n][n]inexact) (b: [n]inexact) : *[n]inexact =
  unless (any (== 0) (diagonal u)) (substitute u b)

-- | The `x` for which `l` times `x` is `b`. Only the lower triangle of `l` is read.
--
-- >>> solve_lower [[2, 0], [1, 4]] [2, 9]
-- [1.0, 2.0]
def solve_lower [n] 'inexact (l: [n][n]inexact) (b: [n]inexact) : *[n]inexact =
  copy (reverse (solve_upper (l[::-1, ::-1] :> [n][n]inexact) (reverse b)))

-- Gaussian elimination

-- | Elimination with partial pivoting. It gives the order of the rows, whether that is an odd
-- permutation, and one matrix with the multipliers below its diagonal.
local def eliminate [n] [w] 'inexact (a: [n][w]inexact) : ([n]i64, bool, [n][w]inexact) =
  #[unsafe]
  loop (order, odd, a) = (iota n, false, copy a) for k < n do
    let p = k + argmax (map rough_size a[k:, k])
    let (top, old) = (copy a[p], copy a[k])
    let a = (a with [p] = old) with [k] = top
    let inverse = if a[k, k] == 0 then 0 else 1 / a[k, k]
    let a = a with [k + 1:, k] = map (* inverse) a[k + 1:, k]
    let rest = tabulate_2d (n - (k + 1)) (w - (k + 1)) (\i j ->
      a[k + 1 + i, k + 1 + j] - a[k + 1 + i, k] * a[k, k + 1 + j])
    let (first, second) = (order[p], order[k])
    in ((order with [p] = second) with [k] = first, odd != (p != k), a with [k + 1:, k + 1:] = rest)

-- | The LU factors, with partial pivoting: rows `order` of `a` are `l` times `u`, where `l` is lower
-- triangular with ones on its diagonal. A singular matrix has them too.
--
-- >>> lu [[1, 2], [4, 4]]
-- ([1, 0], [[1.0, 0.0], [0.25, 1.0]], [[4.0, 4.0], [0.0, 1.0]])
def lu [n] 'inexact (a: [n][n]inexact) : (*[n]i64, *[n][n]inexact, *[n][n]inexact) =
  let (order, _, both) = eliminate a
  let lower i j = if j < i then at (at both i) j else if j == i then 1 else 0
  let upper i j = if j < i then 0 else at (at both i) j
  in (copy order, tabulate_2d n n lower, tabulate_2d n n upper)

local #[foreign(det)]
def pivot_product [n] 'inexact (a: [n][n]inexact) : inexact =
  let (_, odd, both) = eliminate a
  in reduce_comm (*) 1 (diagonal both) * (if odd then -1 else 1)

-- | The cofactors of a matrix whose determinant is `d`. Only a large one is inverted. Otherwise
-- nothing is divided by the last pivot, and a tiny number stands in for any other that is zero
-- (Stewart, "On the adjugate matrix", 1998).
local def cofactors [n] 'inexact (a: [n][n]inexact) (d: inexact) : *[n][n]inexact =
  if n <= 3 then
    let item i j =
      let (i, j) = (i % 3, j % 3) in if i < n && j < n then at (at a i) j else if i == j then 1 else 0
    in tabulate_2d n n (\i j ->
         item (i + 1) (j + 1) * item (i + 2) (j + 2) - item (i + 1) (j + 2) * item (i + 2) (j + 1))
  else if n > 16 && d != 0 then map (map (d *)) (eliminated a (eye n))
  else
    let (order, odd, both) = eliminate a
    let top = largest (flatten a)
    let tiny : inexact = num.cast (num.precision d * f64.max top 1e-20)
    let l = tabulate_2d n n (\i j -> if i == j then 1 else at (at both i) j)
    let u = tabulate_2d n n (\i j ->
      let x = at (at both i) j
      in if i != j then x else if i == n - 1 then 1 else if x == 0 then tiny else x)
    let weights = tabulate n (\i -> if i < n - 1 then at (at both (n - 1)) (n - 1) else 1)
    let scale = if top == 0 then 0 else reduce_comm (*) 1 (diagonal u) * (if odd then -1 else 1)
    let column j =
      substitute u (map2 (*) weights (solve_lower l (map (\i -> if i == j then scale else 0) order)))
    in tabulate n column

-- | The determinant.
--
-- >>> det [[1, 2], [3, 4]]
-- -2.0
def det [n] 'inexact (a: [n][n]inexact) : inexact =
  let tangent d a' = dot (flatten (cofactors a d)) (flatten a')
  let adjoint d d' = map (map (\c -> d' * conj c)) (cofactors a d)
  in rules.with_rules pivot_product tangent adjoint a

local #[foreign(slogdet)]
def sign_and_logarithm [n] 'float (a: [n][n]float) : (float, float) =
  let (_, odd, both) = eliminate a
  let signs = map (\x -> if x > 0 then 1 else if x < 0 then -1 else x) (diagonal both)
  in (reduce_comm (*) 1 signs * (if odd then -1 else 1),
      total (map (\x -> num.log (num.abs x)) (diagonal both)))

-- | The sign of the determinant and the logarithm of its magnitude, which does not overflow.
--
-- >>> slogdet [[1, 2], [3, 4]]
-- (-1.0, 0.6931)
def slogdet [n] 'float (a: [n][n]float) : (float, float) =
  with_vjp sign_and_logarithm (\_ (_, d) -> map (map (d *)) (eliminated a (eye n))) a

local #[foreign(solve)]
def eliminated [n] [r] 'inexact (a: [n][n]inexact) (bs: [r][n]inexact) : *[r][n]inexact =
  let joined = tabulate_2d n (n + r) (\i j -> #[unsafe] if j < n then a[i, j] else bs[j - n, i])
  let (_, _, u) = eliminate joined
  in tabulate r (\j -> substitute u (#[unsafe] u[:, n + j]))

-- | A solution for each row of `bs`, whether or not it means anything. Its adjoint is another solve,
-- where differentiating the elimination would store the matrix at every step.
local def solutions [n] [r] 'inexact (a: [n][n]inexact) (bs: [r][n]inexact) : [r][n]inexact =
  let adjoint xs xs' =
    let bs' = eliminated (map (map conj) (transpose a)) xs'
    in (matmul (transpose bs') (map (map (\x -> -(conj x))) xs), bs')
  in with_vjp (\(a, bs) -> eliminated a bs) adjoint (a, bs)

-- | `solutions`, or NaN if `a` is singular to working precision.
--
-- Rounding seldom leaves a pivot of exactly zero. So this looks for solutions so large that the terms
-- of `a` times them cancel to little but rounding errors. A probe, which is a scrambled right-hand
-- side, finds those if the given ones do not. Scaling rows or columns does not affect the test.
local def solve_rows [n] [r] 'inexact (a: [n][n]inexact) (bs: [r][n]inexact) : *[r][n]inexact =
  let scales = map (\row -> f64.maximum (map rough_size row)) a
  let probe i : inexact = num.cast (at scales i * (f64.u32 (scramble i) / 0x8000_0000 - 1))
  let xs = solutions a (tabulate_2d (r + 1) n (\j i -> if j < r then at (at bs j) i else probe i))
  let rounding = 32 * num.precision (0 : inexact)
  let terms row = f64.sum (map2 (\x y -> rough_size x * rough_size y) row (at xs r))
  let probed = and (map2 (\row scale -> terms row * rounding < scale) a scales)
  -- For the others, the largest term stands for the sum, which takes linear time.
  let weighted (weights: [n]f64) (ys: [n]inexact) =
    f64.maximum (map2 (\weight y -> weight * rough_size y) weights ys)
  let row_weights = map (1 /) scales
  let column_weights = map (weighted row_weights) (transpose a)
  let explodes x b = weighted column_weights x * rounding > weighted row_weights b
  in map (unless (!probed || or (map2 explodes (take r xs) bs))) (take r xs)

-- | The `x` for which `a` times `x` is `b`. It is all NaN if `a` is singular, or so nearly singular
-- that hardly a digit of `x` would be right.
--
-- >>> solve [[2, 1], [1, 3]] [4, 7]
-- [1.0, 2.0]
-- >>> solve [[1, 2, 3], [4, 5, 6], [7, 8, 9]] [1, 0, 0]
-- [nan, nan, nan]
def solve [n] 'inexact (a: [n][n]inexact) (b: [n]inexact) : *[n]inexact =
  copy (at (solve_rows a (replicate 1 b)) 0)

-- | `solve` for each column of `b`, with one elimination.
--
-- >>> solve_matrix [[2, 0], [0, 4]] [[2, 4], [4, 8]]
-- [[1.0, 2.0], [1.0, 2.0]]
def solve_matrix [n] [r] 'inexact (a: [n][n]inexact) (b: [n][r]inexact) : *[n][r]inexact =
  copy (transpose (solve_rows a (transpose b)))

-- | The inverse. It is all NaN where `solve` would be.
--
-- >>> inv [[1, 2], [3, 4]]
-- [[-2.0, 1.0], [1.5, -0.5]]
def inv [n] 'inexact (a: [n][n]inexact) : *[n][n]inexact = solve_matrix a (eye n)

-- Factors of real matrices

local #[foreign(cholesky)]
def lower_factor [n] 'float (a: [n][n]float) : *[n][n]float =
  let l =
    #[unsafe]
    loop l = replicate n (replicate n 0) for k < n do
      let column = tabulate (n - k) (\i -> a[k + i, k] - dot l[k + i, :k] l[k, :k])
      let root = num.sqrt column[0]
      in l with [k:, k] = map (/ root) column
  let failed = !(all (> 0) (diagonal l))
  in map (unless failed) l

-- | The lower triangular `l` for which `l` times its transpose is `a`. Only the lower triangle of
-- `a` is read. It is all NaN unless `a` is positive definite.
--
-- >>> cholesky [[4, 2], [2, 10]]
-- [[2.0, 0.0], [1.0, 3.0]]
def cholesky [n] 'float (a: [n][n]float) : *[n][n]float =
  -- Murray, "Differentiation of the Cholesky decomposition" (2016).
  let lower_half (p: [n][n]float) = tabulate_2d n n (\i j ->
    if j < i then at (at p i) j else if j == i then at (at p i) i / 2 else 0)
  let adjoint l l' =
    let divided p = eliminated (transpose l) p
    let s = divided (transpose (divided (lower_half (matmul (transpose l) l'))))
    in lower_half (map2 (map2 (+)) s (transpose s))
  in copy (with_vjp lower_factor adjoint a)

-- | Applies the Householder reflection `I - tau v v'` to each row.
local def reflect [m] [n] 'float (v: [m]float) (tau: float) (rows: [n][m]float) : *[n][m]float =
  map2 (\row s -> map2 (\x y -> x - tau * s * y) row v) rows (matvec rows v)

-- | The reduced QR factors, by Householder reflections: `q` has orthonormal columns, `r` is upper
-- triangular, and their product is `a`. The signs are NumPy's.
--
-- >>> qr [[3, 1], [4, 2]]
-- ([[-0.6, -0.8], [-0.8, 0.6]], [[-5.0, -2.2], [0.0, 0.4]])
#[foreign(qr)]
def qr [m] [n] 'float (a: [m][n]float) : (*[m][i64.min m n]float, *[i64.min m n][n]float) =
  let p = i64.min m n
  let (columns, vs, taus, signs) =
    #[unsafe] #[stripmine(2)]
    loop (columns, vs, taus, signs) =
         (transpose a, replicate p (replicate m 0), replicate p 0, replicate p 1) for k < p do
      let (x, length) = (columns[k], norm columns[k, k:])
      let beta = -(num.copysign length x[k])
      let tau = if length == 0 then 0 else (beta - x[k]) / beta
      let v = tabulate m (\i ->
        if i < k || length == 0 then 0 else if i == k then 1 else x[i] / (x[k] - beta))
      -- LAPACK skips a needless reflection. This undoes it instead, which keeps the derivative.
      let sign = if length != 0 && all (== 0) x[k + 1:] then -1 else 1
      in (reflect v tau columns, vs with [k] = v, taus with [k] = tau, signs with [k] = sign)
  let start = tabulate_2d p m (\j i -> if i == j then at signs j else 0)
  let q =
    #[stripmine(2)]
    loop q = start for step < p do reflect (at vs (p - 1 - step)) (at taus (p - 1 - step)) q
  let r = tabulate_2d p n (\i j -> if j < i then 0 else at signs i * at (at columns j) i)
  in (copy (transpose q), r)

-- | The `x` that brings `a` times `x` closest to `b`; of several, the shortest. It is all NaN if `a`
-- does not have full rank to working precision, where NumPy's would choose a solution.
--
-- >>> lstsq [[1, 0], [1, 1], [1, 2]] [1, 3, 5]
-- [1.0, 2.0]
def lstsq [m] [n] 'float (a: [m][n]float) (b: [m]float) : *[n]float =
  let (long, short) = (i64.max m n, i64.min m n)
  let tall = tabulate_2d long short (\i j -> #[unsafe] if m >= n then a[i, j] else a[j, i])
  let (q, r) = qr tall :> ([long][short]float, [short][short]float)
  let tolerance = f64.i64 (long + 32) * num.precision (0 : float)
  let independent = map2 (\d column -> size_of d > tolerance * norm column) (diagonal r) (transpose r)
  let x = if m >= n then sized n (solve_upper r (matvec (transpose q) (sized long b)))
          else sized n (matvec q (solve_lower (transpose r) (sized short b)))
  in unless (!(and independent)) x

-- | One round of Jacobi's method: rotations that clear the elements whose row and column add up to
-- `round`, modulo `n`. They touch different rows, so they are made at once.
local def rotate_pairs [n] 'float (round: i64) (a: [n][n]float, vectors: [n][n]float) =
  #[unsafe]
  let partner i = if i <= round then round - i else round - i + n
  let rotation i : (float, float) =
    let (low, high) = (i64.min i (partner i), i64.max i (partner i))
    let (gap, twice) = (a[high, high] - a[low, low], 2 * a[high, low])
    let noise = num.cast (num.precision gap) * (num.abs a[low, low] + num.abs a[high, high])
    let t = if low == high || num.abs gap + num.abs twice <= noise then 0
            else twice / (gap + num.copysign (num.hypot gap twice) gap)
    let c = 1 / num.sqrt (1 + t * t)
    in (c, if i == low then -t * c else t * c)
  let (cs, ss) = unzip (tabulate n rotation)
  let rows (b: [n][n]float) = tabulate_2d n n (\i j -> cs[i] * b[i, j] + ss[i] * b[partner i, j])
  in (rows (transpose (rows a)), rows vectors)

-- | Eigenvalues in rising order, and eigenvectors as columns, by the cyclic Jacobi method.
local #[foreign(eigh)]
def jacobi [n] 'float (a: [n][n]float) : (*[n]float, *[n][n]float) =
  let symmetric = tabulate_2d n n (\i j -> at (at a (i64.max i j)) (i64.min i j))
  let tolerance = 8 * num.precision (0 : float) * largest (flatten symmetric)
  -- Derivatives converge later than values, so two sweeps follow the last that was needed.
  let ((d, vectors), _, _) =
    loop (state, spare, sweeps) = ((symmetric, eye n), 2i32, 0i32) while spare > 0 && sweeps < 60 do
      let off = tabulate_2d n n (\i j -> if i == j then 0 else at (at state.0 i) j)
      let converged = !(largest (flatten off) > tolerance)
      in (loop state for round < n do rotate_pairs round state,
          spare - i32.bool converged, sweeps + 1)
  let values = diagonal d
  let precedes i j = before (at values j) (at values i) || j < i && !(before (at values i) (at values j))
  let order = spread n 0 (tabulate n (\i -> count (precedes i) (iota n))) (iota n)
  let failed = any (\x -> is_nan (x - x)) (flatten symmetric)
  in (unless failed (gather values order), map (unless failed) (transpose (gather vectors order)))

-- | Whether two of the eigenvalues are equal but for rounding.
local def coincide [n] 'float (values: [n]float) (i: i64) (j: i64) : bool =
  let size = f64.max (size_of (at values 0)) (size_of (at values (n - 1)))
  in size_of (at values i - at values j) <= 8 * num.precision (0 : float) * size

-- | The symmetric matrix with this lower triangle, in the basis of some eigenvectors.
local def in_eigenbasis [n] 'float (vectors: [n][n]float) (a: [n][n]float) : *[n][n]float =
  let symmetric = tabulate_2d n n (\i j -> at (at a (i64.max i j)) (i64.min i j))
  in matmul (transpose vectors) (matmul symmetric vectors)

-- | The adjoint of the lower triangle, from that of the matrix in the basis of its eigenvectors.
local def from_eigenbasis [n] 'float (vectors: [n][n]float) (inner: [n][n]float) : *[n][n]float =
  let g = matmul (matmul vectors inner) (transpose vectors)
  in tabulate_2d n n (\i j ->
       if j < i then at (at g i) j + at (at g j) i else if j == i then at (at g i) i else 0)

-- | The eigenvalues of a symmetric matrix in rising order, and its eigenvectors, as columns. Only the
-- lower triangle is read. The largest element of each eigenvector is positive.
--
-- >>> eigh [[2, 2], [2, 5]]
-- ([1.0, 6.0], [[0.8944, 0.4472], [-0.4472, 0.8944]])
def eigh [n] 'float (a: [n][n]float) : (*[n]float, *[n][n]float) =
  let decompose a =
    let (values, vectors) = jacobi a
    let signs = map (\v -> if at v (argmax (map num.abs v)) < 0 then -1 else 1) (transpose vectors)
    in (values, map (map2 (*) signs) vectors)
  let tangent (values, vectors) a' =
    let inner = in_eigenbasis vectors a'
    let turns = tabulate_2d n n (\i j ->
      if i == j then 0
      else if coincide values i j then num.nan
      else at (at inner i) j / (at values j - at values i))
    in (diagonal inner, matmul vectors turns)
  let adjoint (values, vectors) (values', vectors') =
    let turns = matmul (transpose vectors) vectors'
    let used = map (any (!= 0)) (transpose vectors')
    in from_eigenbasis vectors (tabulate_2d n n (\i j ->
         if i == j then at values' i
         else if coincide values i j then (if at used j then num.nan else 0)
         else at (at turns i) j / (at values j - at values i)))
  in copy (rules.with_rules decompose tangent adjoint a)

local #[foreign(eigvalsh)]
def eigenvalues [n] 'float (a: [n][n]float) : *[n]float = (jacobi a).0

-- | The eigenvalues of a symmetric matrix, in rising order. Only the lower triangle is read.
--
-- >>> eigvalsh [[2, 2], [2, 5]]
-- [1.0, 6.0]
def eigvalsh [n] 'float (a: [n][n]float) : *[n]float =
  let tangent _ a' = diagonal (in_eigenbasis (eigh a).1 a')
  let adjoint _ values' =
    from_eigenbasis (eigh a).1 (tabulate_2d n n (\i j -> if i == j then at values' i else 0))
  in copy (rules.with_rules eigenvalues tangent adjoint a)

-- | The reduced singular factors of `a`, which are given, with derivatives that do not depend on how
-- they were found (Townsend, "Differentiating the singular value decomposition", 2016).
local #[inline]
def singular_factors [m] [n] [k] 'float
    (a: [m][n]float) (u: [m][k]float) (s: [k]float) (v: [n][k]float)
    : ([m][k]float, [k]float, [n][k]float) =
  -- What is divided by, or NaN where the vectors have no derivative.
  let gap s i j = if coincide s i j then num.nan else (at s j - at s i) * (at s j + at s i)
  let size s j = if at s j <= num.cast (8 * num.precision (at s 0)) * at s 0 then num.nan else at s j
  -- The part of each column that lies outside the span of `w`, over its singular value.
  let outside [l] (used: [k]bool) s (w: [l][k]float) (columns: [l][k]float) =
    let inside = matmul w (matmul (transpose w) columns)
    in tabulate_2d l k (\i j ->
         if l > k && at used j then (at (at columns i) j - at (at inside i) j) / size s j else 0)
  let plus [r] [c] (x: [r][c]float) (y: [r][c]float) = map2 (map2 (+)) x y
  let tangent (u, s, v) a' =
    let moved [l] (w: [l][k]float) (columns: [l][k]float) =
      let p = matmul (transpose w) columns
      let turns = tabulate_2d k k (\i j ->
        if i == j then 0 else (at s j * at (at p i) j + at s i * at (at p j) i) / gap s i j)
      in plus (matmul w turns) (outside (replicate k true) s w columns)
    let (left, right) = (matmul a' v, matmul (transpose a') u)
    in (moved u left, map2 dot (transpose u) (transpose left), moved v right)
  let adjoint (u, s, v) (u', s', v') =
    let back [l] (w: [l][k]float) (w': [l][k]float) =
      let (p, used) = (matmul (transpose w) w', map (any (!= 0)) (transpose w'))
      let turn i j = if coincide s i j && !(at used j) then 0 else at (at p i) j / gap s i j
      let inner = tabulate_2d k k (\i j -> if i == j then 0 else at s j * (turn i j + turn j i))
      let counted = map2 (\j is_used -> is_used || size s j > 0) (iota k) used
      in plus (matmul w inner) (outside counted s w w')
    let left = plus (back u u') (map (map2 (*) s') u)
    in plus (matmul left (transpose v)) (matmul u (transpose (back v v')))
  in rules.with_rules (\_ -> (u, s, v)) tangent adjoint a
