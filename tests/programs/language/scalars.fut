-- `/` and `%` floor; `//` and `%%` truncate.
-- ==
-- entry: division
-- input { -7 2 } output { -4 1 -3 -1 }
-- input { 7 -2 } output { -4 -1 -3 1 }
-- input { -2147483648 -1 } output { -2147483648 0 -2147483648 0 }
entry division (a: i32) (b: i32) = (a / b, a % b, a // b, a %% b)

-- Narrow types stay narrow, and `>>` follows the signedness.
-- ==
-- entry: narrow
-- input { 255u8 -128i8 } output { 254u8 127u8 1u8 -64i8 64i8 -128i8 }
entry narrow (a: u8) (b: i8) = (a << 1, a >> 1, a * a, b >> 1, b i8.>>> 1, -b)

-- Only a signed target extends the sign.
-- ==
-- entry: widening
-- input { -1i8 } output { -1i64 255u16 255u64 255i16 true -1f32 }
entry widening (x: i8) = (i64.i8 x, u16.i8 x, u64.i8 x, i16.u8 (u8.i8 x), bool.i8 x, f32.i8 x)

-- ==
-- entry: precedence
-- input { 3 } output { 9 64 3 true }
entry precedence (x: i32) = (-x ** 2, 2 ** x ** 2, x | 4 & 3, x > 2 || x < 0 && false)

-- The right operand of `&&` and `||` is evaluated only if it matters.
-- ==
-- entry: short_circuit
-- input { [4, 0] 0i64 } output { true false }
-- input { [4, 0] 1i64 } output { false true }
-- input { [4, 0] 2i64 } output { false true }
entry short_circuit [n] (xs: [n]i32) (i: i64) =
  (i < n && xs[i] != 0 && 8 / xs[i] == 2, i >= n || xs[i] == 0)

-- ==
-- entry: rounding
-- input { 2.5f32 } output { 2f32 2f32 3f32 2 0.5f32 2.5f32 }
-- input { -3.5f32 } output { -4f32 -4f32 -3f32 -3 -1.5f32 -3.5f32 }
entry rounding (x: f32) =
  (f32.round x, f32.floor x, f32.ceil x, i32.f32 x, x % 2, f32.max x f32.nan)

-- ==
-- entry: bits
-- input { 40u16 } output { 2 10 3 1 41u16 0x3f800000u32 }
entry bits (x: u16) =
  (u16.popc x, u16.clz x, u16.ctz x, u16.get_bit 5 x, u16.set_bit 0 x 1, f32.to_bits 1)

-- ==
-- entry: halves
-- input { [1f16, 2048f16] } output { [2f16, 2048f16] [1f64, 2048f64] }
entry halves (xs: []f16) = (map (+ 1) xs, map f64.f16 xs)

-- ==
-- entry: text
-- input { 1i64 } output { 5i64 195u8 98 }
entry text (i: i64) = let s = "hé\n!" in (length s, s[i], 'a' + i32.i64 i)
