-- | Random numbers. A draw is a function of a key and a position, so it does not depend on the
-- threads, and work inside a `map` needs no state. One key always gives the same numbers: split it
-- to get others. The generator is Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
--
-- Integers and uniform numbers are the same on every back end. The others go through `log`,
-- so their last digits may differ.

-- | Random numbers, from keys that split.
module random = {
  -- | What decides a stream of random numbers. Python sees it as a `uint64`.
  type key = u64

  local def word (x: u64) = x & 0xFFFF_FFFF

  -- Each word is the low half of a `u64`, so that vector code never changes the width of its lanes.
  local def rounds (counter: (u64, u64, u64, u64)) (words: (u64, u64)) =
    let round ((c0, c1, c2, c3), (k0, k1)) =
      let (p0, p2) = (0xD2511F53 * word c0, 0xCD9E8D57 * word c2)
      in (((p2 >> 32) ^ c1 ^ k0, p2, (p0 >> 32) ^ c3 ^ k1, p0), (k0 + 0x9E3779B9, k1 + 0xBB67AE85))
    let five = round >-> round >-> round >-> round >-> round
    in (five (five (counter, words))).0

  -- | Philox 4x32-10 itself: four random words for a counter of four, and a key of two.
  --
  -- >>> (random.philox (0, 0, 0, 0) (0, 0)).0
  -- 0x6627E8D5
  def philox (counter: (u32, u32, u32, u32)) (words: (u32, u32)) : (u32, u32, u32, u32) =
    let (a, b, c, d) = counter
    let (a, b, c, d) = rounds (u64.u32 a, u64.u32 b, u64.u32 c, u64.u32 d) (u64.u32 words.0, u64.u32 words.1)
    in (u32.u64 a, u32.u64 b, u32.u64 c, u32.u64 d)

  -- Draws use stream 0 and new keys stream 1, so a key's numbers say nothing about its children.
  local def block (stream: u64) (k: key) (i: i64) : (u64, u64) =
    let (a, b, c, d) = rounds (u64.i64 i, u64.i64 i >> 32, stream, 0) (k, k >> 32)
    in (word a | (b << 32), word c | (d << 32))

  -- | The key for a seed.
  --
  -- >>> random.seed 42
  -- 42
  def seed (number: i64) : key = u64.i64 number

  -- | Key number `i` of those that `split` gives.
  --
  -- >>> random.fold_in (random.seed 1) 2 == (random.split (random.seed 1) 3)[2]
  -- True
  def fold_in (k: key) (i: i64) : key = (block 1 k i).0

  -- | `n` keys whose streams are independent of each other and of the given key's.
  --
  -- >>> map (\k -> random.integers k 2 0 10) (random.split (random.seed 1) 2)
  -- [[6, 5], [4, 1]]
  def split (k: key) (n: i64) : *[n]key = tabulate n (fold_in k)

  -- | The fraction that the top 52 bits make. It is less than 1, also when rounded to `float`.
  local def fraction 'float (bits: u64) : float =
    let unused = u64.f64 (f64.ldexp (num.precision (0 : float)) 52) - 1
    in num.cast (f64.from_bits (bits >> 12 & !unused | f64.to_bits 1) - 1)

  -- | Element `i` of `uniform`.
  --
  -- >>> random.uniform_at (random.seed 1) 0
  -- 0.8947
  def uniform_at 'float (k: key) (i: i64) : float = fraction (block 0 k i).0

  -- | The sine within a quarter turn of zero. There its series is enough, and needs no reduction.
  local def sine 'part (x: part) : part =
    let term (factorial: f64) rest = num.cast (1 / factorial) - x * x * rest
    in x * (term 1 <| term 6 <| term 120 <| term 5040 <| term 362880 <| term 39916800
            <| term 6227020800 <| term 1307674368000 <| term 355687428096000
            <| num.cast (1 / 121645100408832000f64))

  -- | Element `i` of `normal`. It is Box and Muller's transform of two uniform numbers.
  --
  -- >>> random.normal_at (random.seed 1) 0
  -- 1.3071
  def normal_at 'float (k: key) (i: i64) : float =
    let (a, b) = block 0 k i
    let transform 'part (u: part) (v: part) : float =
      num.cast (num.sqrt (-2 * num.log u) * sine (num.cast f64.pi * (v - 0.5)))
    let (u, v) : (f64, f64) = (1 - fraction a, fraction b)
    in if num.precision (0 : float) == f64.epsilon then transform u v
       else transform (f32.f64 u) (f32.f64 v)

  -- | Element `i` of `exponential`.
  --
  -- >>> random.exponential_at (random.seed 1) 0
  -- 2.2508
  def exponential_at 'float (k: key) (i: i64) : float = num.cast (0 - f64.log (1 - uniform_at k i))

  -- | Element `i` of `integers`.
  --
  -- >>> random.integer_at (random.seed 1) 0 1 7
  -- 6
  def integer_at (k: key) (i: i64) (low: i64) (high: i64) : i64 =
    let span = assert ((low < high) `otherwise` "there is nothing to draw from: the range is empty")
                 (u64.i64 (high - low))
    -- The whole part of `span` times a fraction of 128 bits, whose bias is under 2 ** -64.
    let (a, b) = block 0 k i
    let carry = u64.bool (a * span + u64.mul_hi b span < a * span)
    in low + i64.u64 (u64.mul_hi a span + carry)

  -- | `n` numbers drawn evenly from 0 up to 1, but never 1.
  --
  -- >>> random.uniform (random.seed 1) 2
  -- [0.8947, 0.8741]
  def uniform 'float (k: key) (n: i64) : *[n]float = tabulate n (uniform_at k)

  -- | `n` numbers from the normal distribution with mean 0 and variance 1.
  --
  -- >>> random.normal (random.seed 1) 2
  -- [1.3071, 0.9589]
  def normal 'float (k: key) (n: i64) : *[n]float = tabulate n (normal_at k)

  -- | `n` numbers from the exponential distribution with mean 1.
  --
  -- >>> random.exponential (random.seed 1) 2
  -- [2.2508, 2.0724]
  def exponential 'float (k: key) (n: i64) : *[n]float = tabulate n (exponential_at k)

  -- | `n` integers drawn evenly from `low` up to `high`, but never `high`.
  --
  -- >>> random.integers (random.seed 1) 5 1 7
  -- [6, 6, 4, 1, 4]
  def integers (k: key) (n: i64) (low: i64) (high: i64) : *[n]i64 =
    tabulate n (\i -> integer_at k i low high)

  -- | `n` elements drawn evenly, with replacement. To draw without, `take` some of a `shuffle`.
  --
  -- >>> random.choice (random.seed 1) 4 [10, 20, 30]
  -- [30, 30, 20, 10]
  def choice [m] 't (k: key) (n: i64) (xs: [m]t) : *[n]t = gather xs (integers k n 0 m)

  -- | `n` positions in `weights`, drawn with probabilities in proportion to them.
  --
  -- >>> random.categorical (random.seed 1) 4 [1, 0, 3]
  -- [2, 2, 2, 0]
  def categorical [m] 'real (k: key) (n: i64) (weights: [m]real) : *[n]i64 =
    let usable = all (>= 0) weights && any (> 0) weights && all (\w -> to_f64 w < f64.inf) weights
    let possible = assert (usable `otherwise` "weights must be finite, not negative and not all zero")
                     (filter (\i -> at weights i > 0) (iota m))
    let sums = scan (+) 0 (map (\i -> to_f64 (at weights i)) possible)
    in map (\u -> at possible (searchsorted_right (init sums) (u * last sums))) (uniform k n)

  -- | The numbers from 0 to `n - 1`, in random order.
  --
  -- >>> random.permutation (random.seed 1) 5
  -- [3, 2, 4, 1, 0]
  def permutation (k: key) (n: i64) : *[n]i64 = argsort (tabulate n (\i -> (block 0 k i).0))

  -- | The elements in random order.
  --
  -- >>> random.shuffle (random.seed 1) [10, 20, 30]
  -- [30, 20, 10]
  def shuffle [n] 't (k: key) (xs: [n]t) : *[n]t = gather xs (permutation k n)
}
