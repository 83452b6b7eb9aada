-- The module types of `bool`, `i8` to `u64` and `f16` to `f64`.

-- | A type that every primitive type converts to: `f32.i64 n` makes an `f32` of an `i64`.
module type from_prim = {
  -- | The type that the module is about.
  type t

  -- | Converts from `i8`. To an unsigned type, it keeps the bits: `u16.i8 (-1)` is 255.
  val i8 : i8 -> t
  -- | Converts from `i16`. To a narrower integer it wraps around; see also `i8`.
  val i16 : i16 -> t
  -- | Converts from `i32`. To a narrower integer it wraps around; see also `i8`.
  val i32 : i32 -> t
  -- | Converts from `i64`. An integer that does not fit wraps around.
  val i64 : i64 -> t
  -- | Converts from `u8`. An integer that does not fit wraps around.
  val u8 : u8 -> t
  -- | Converts from `u16`. An integer that does not fit wraps around.
  val u16 : u16 -> t
  -- | Converts from `u32`. An integer that does not fit wraps around.
  val u32 : u32 -> t
  -- | Converts from `u64`. An integer that does not fit wraps around.
  val u64 : u64 -> t
  -- | Converts from `f16`. To an integer, it drops the fraction; NaN and infinity give 0.
  val f16 : f16 -> t
  -- | Converts from `f32`. To an integer, it drops the fraction; NaN and infinity give 0.
  val f32 : f32 -> t
  -- | Converts from `f64`. To an integer, it drops the fraction; NaN and infinity give 0.
  val f64 : f64 -> t
  -- | Converts `false` to 0 and `true` to 1.
  val bool : bool -> t
}

-- | What integers and floats have in common.
module type numeric = {
  include from_prim

  -- | Addition. Integers wrap around.
  val (+) : t -> t -> t
  -- | Subtraction.
  val (-) : t -> t -> t
  -- | Multiplication.
  val (*) : t -> t -> t
  -- | Division. On integers it rounds down, as Python's `//` does.
  val (/) : t -> t -> t
  -- | Remainder. It has the divisor's sign on integers, and the dividend's on floats.
  val (%) : t -> t -> t
  -- | Power.
  val (**) : t -> t -> t

  -- | Equal.
  val (==) : t -> t -> bool
  -- | Not equal.
  val (!=) : t -> t -> bool
  -- | Less.
  val (<) : t -> t -> bool
  -- | Less or equal.
  val (<=) : t -> t -> bool
  -- | Greater.
  val (>) : t -> t -> bool
  -- | Greater or equal.
  val (>=) : t -> t -> bool

  -- | Converts to `i64`.
  val to_i64 : t -> i64
  -- | `-x`.
  val neg : t -> t
  -- | The magnitude.
  val abs : t -> t
  -- | -1 for a negative number, 1 for a positive one, and 0 for zero.
  val sgn : t -> t
  -- | The smaller of two. A NaN is ignored.
  val min : t -> t -> t
  -- | The larger of two. A NaN is ignored.
  val max : t -> t -> t
  -- | The smallest value; for floats, minus infinity.
  val lowest : t
  -- | The largest value; for floats, infinity.
  val highest : t

  -- | Adds all elements; 0 if there are none.
  val sum [n] : [n]t -> t
  -- | Multiplies all elements; 1 if there are none.
  val product [n] : [n]t -> t
  -- | The smallest element; `highest` if there are none.
  val minimum [n] : [n]t -> t
  -- | The largest element; `lowest` if there are none.
  val maximum [n] : [n]t -> t
}

-- | Integers, with their bits.
module type integral = {
  include numeric

  -- | Division that rounds towards zero, as C's does.
  val (//) : t -> t -> t
  -- | The remainder of `//`, which has the dividend's sign.
  val (%%) : t -> t -> t
  -- | The upper half of the double-width product.
  val mul_hi : (x: t) -> (y: t) -> t
  -- | `mul_hi a b + c`.
  val mad_hi : (a: t) -> (b: t) -> (c: t) -> t

  -- | The bits set in both.
  val (&) : t -> t -> t
  -- | The bits set in either.
  val (|) : t -> t -> t
  -- | The bits set in exactly one.
  val (^) : t -> t -> t
  -- | Flips every bit.
  val not : t -> t
  -- | Shifts towards the high bits.
  val (<<) : t -> t -> t
  -- | Shifts towards the low bits, repeating the highest bit, on unsigned types too.
  val (>>) : t -> t -> t
  -- | Shifts towards the low bits, filling with zeros.
  val (>>>) : t -> t -> t

  -- | The width of the type in bits.
  val num_bits : i32
  -- | `get_bit k x` is bit `k` of `x`, counting from the lowest.
  val get_bit : i32 -> t -> i32
  -- | `set_bit k x b` is `x` with bit `k` made `b`.
  val set_bit : i32 -> t -> i32 -> t
  -- | How many bits are set.
  val popc : t -> i32
  -- | How many zeros stand above the highest set bit; `num_bits` for 0.
  val clz : t -> i32
  -- | How many zeros stand below the lowest set bit; `num_bits` for 0.
  val ctz : t -> i32
}

-- | Approximations of the real numbers.
module type real = {
  include numeric

  -- | `from_fraction p q` is `p` divided by `q`.
  val from_fraction : i64 -> i64 -> t
  -- | Converts to `f64`.
  val to_f64 : t -> f64

  -- | `1 / x`.
  val recip : t -> t
  -- | The square root.
  val sqrt : t -> t
  -- | `1 / sqrt x`.
  val rsqrt : t -> t
  -- | The cube root.
  val cbrt : t -> t
  -- | `sqrt (x * x + y * y)`, with no overflow on the way.
  val hypot : t -> t -> t
  -- | `e ** x`.
  val exp : t -> t
  -- | The logarithm to base e.
  val log : t -> t
  -- | The logarithm to base 2.
  val log2 : t -> t
  -- | The logarithm to base 10.
  val log10 : t -> t
  -- | `log (1 + x)`, precise near zero.
  val log1p : t -> t

  -- | The sine of an angle in radians.
  val sin : t -> t
  -- | The cosine of an angle in radians.
  val cos : t -> t
  -- | The tangent of an angle in radians.
  val tan : t -> t
  -- | The angle in radians with this sine.
  val asin : t -> t
  -- | The angle in radians with this cosine.
  val acos : t -> t
  -- | The angle in radians with this tangent.
  val atan : t -> t
  -- | `atan2 y x` is the angle of the point (x, y), from `-pi` to `pi`.
  val atan2 : t -> t -> t

  -- | `sin (pi * x)`.
  val sinpi : t -> t
  -- | `cos (pi * x)`.
  val cospi : t -> t
  -- | `tan (pi * x)`.
  val tanpi : t -> t
  -- | `asin x / pi`.
  val asinpi : t -> t
  -- | `acos x / pi`.
  val acospi : t -> t
  -- | `atan x / pi`.
  val atanpi : t -> t
  -- | `atan2 y x / pi`.
  val atan2pi : t -> t -> t

  -- | The hyperbolic sine.
  val sinh : t -> t
  -- | The hyperbolic cosine.
  val cosh : t -> t
  -- | The hyperbolic tangent.
  val tanh : t -> t
  -- | The inverse of `sinh`.
  val asinh : t -> t
  -- | The inverse of `cosh`.
  val acosh : t -> t
  -- | The inverse of `tanh`.
  val atanh : t -> t

  -- | Euler's gamma function; `gamma (n + 1)` is the factorial of `n`.
  val gamma : t -> t
  -- | `log (abs (gamma x))`, which overflows much later.
  val lgamma : t -> t
  -- | Gauss's error function.
  val erf : t -> t
  -- | `1 - erf x`, precise for large `x`.
  val erfc : t -> t

  -- | Rounds down to a whole number.
  val floor : t -> t
  -- | Rounds up to a whole number.
  val ceil : t -> t
  -- | Drops the fraction.
  val trunc : t -> t
  -- | The nearest whole number; a tie goes to the even one.
  val round : t -> t

  -- | `lerp a b w` lies the share `w` of the way from `a` to `b`.
  val lerp : t -> t -> t -> t
  -- | `a * b + c`, rounded once or twice.
  val mad : (a: t) -> (b: t) -> (c: t) -> t
  -- | `a * b + c`, rounded only once.
  val fma : (a: t) -> (b: t) -> (c: t) -> t

  -- | Whether this is not a number.
  val isnan : t -> bool
  -- | Whether this is infinite, with either sign.
  val isinf : t -> bool
  -- | Infinity.
  val inf : t
  -- | Not a number.
  val nan : t
  -- | 3.14159...
  val pi : t
  -- | 2.71828...
  val e : t
}

-- | IEEE 754 floating-point numbers, with their encoding.
module type float = {
  include real

  -- | The unsigned integer type of the same width.
  type int_t
  -- | The bits that encode a number.
  val to_bits : t -> int_t
  -- | The number that these bits encode.
  val from_bits : int_t -> t
  -- | The width of the type in bits.
  val num_bits : i32
  -- | `get_bit k x` is bit `k` of `x`, counting from the lowest.
  val get_bit : i32 -> t -> i32
  -- | `set_bit k x b` is `x` with bit `k` made `b`.
  val set_bit : i32 -> t -> i32 -> t

  -- | The gap between 1 and the next number above it.
  val epsilon : t
  -- | The neighbour of `x` on the side of `y`.
  val nextafter : (x: t) -> (y: t) -> t
  -- | `ldexp x k` is `x * 2 ** k`.
  val ldexp : t -> i32 -> t
  -- | `x` with the sign of `y`.
  val copysign : (x: t) -> (y: t) -> t
}
