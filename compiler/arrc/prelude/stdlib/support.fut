-- What the library's sources share, and do not offer to users.

-- | Gives an assertion its message: assert (ok `otherwise` "it is wrong") x
def otherwise (holds: bool) (_message: []u8) = holds

-- | An element whose position is known to be in bounds.
def at [n] 't (xs: [n]t) (i: i64) : t = #[unsafe] xs[i]

def gather [n] [m] 't (xs: [n]t) (positions: [m]i64) : *[m]t = map (at xs) positions

def total [n] 'number (xs: [n]number) : number = reduce_comm (+) 0 xs

def count [n] 't (p: t -> bool) (xs: [n]t) : i64 = i64.sum (map (\x -> i64.bool (p x)) xs)

-- | The first position at which `p` holds, or `i64.highest`.
def position [n] 't (p: t -> bool) (xs: [n]t) : i64 =
  i64.minimum (map2 (\x i -> if p x then i else i64.highest) xs (iota n))

def is_nan 'scalar (x: scalar) = x != x

def not_a_number 'inexact : inexact = num.from_parts f64.nan f64.nan

-- | NumPy's order, in which NaN comes last.
def before 'scalar (a: scalar) (b: scalar) = !(b <= a) && a == a

def to_f64 'real (x: real) : f64 = num.cast x

-- | The least `k` for which `2 ** k` is at least `n`.
def ceil_log2 (n: i64) : i64 = 64 - i64.i32 (i64.clz (i64.max n 1 - 1))

-- | Scrambles a number, for pivots and probes that must not follow a pattern in the data.
def scramble (i: i64) : u32 =
  let h = (u32.i64 i + 1) * 0x9E3779B1
  let h = (h ^ (h >> 15)) * 0x85EBCA77
  in h ^ (h >> 13)

-- | How many of `0` to `n - 1` satisfy `p`, which holds only for the first few. Binary search.
def bisect (n: i64) (p: i64 -> bool) : i64 =
  let bits = ceil_log2 (n + 1)
  in loop found = 0 for k < bits do
       let next = found + (1 << (bits - 1 - k))
       in if next <= n && p (next - 1) then next else found

-- | The position of an element that would be number `k` if `xs` were sorted. Hoare's quickselect.
#[foreign(select)]
def select [n] 'scalar (xs: [n]scalar) (k: i64) : i64 =
  let (_, _, found) =
    loop (rest, k, _) = (xs, k, num.lowest) while !(null rest) do
      let pivot = at rest (i64.u32 (scramble (k + length rest)) % length rest)
      let (smaller, larger) = (count (`before` pivot) rest, count (pivot `before`) rest)
      let (left, right) = (k < smaller, k >= length rest - larger)
      let keep x = left && before x pivot || right && before pivot x
      in (filter keep rest, if right then k - (length rest - larger) else k, pivot)
  in position (\x -> x == found || is_nan x && is_nan found) xs
