-- The part of the prelude that the compiler implements itself.

-- | Applies `f` to every element, in parallel.
val map 'a [n] 'x : (f: a -> x) -> (xs: [n]a) -> *[n]x

-- | The array `[f 0, f 1, ..., f (n - 1)]`, computed in parallel.
val tabulate 'a : (n: i64) -> (f: i64 -> a) -> *[n]a

-- | Combines all elements with `op`, in parallel but keeping their order.
-- `op` must be associative and `neutral` its neutral element, which is also the result for an empty
-- array: `reduce (+) 0 xs` is the sum.
val reduce [n] 'a : (op: a -> a -> a) -> (neutral: a) -> (xs: [n]a) -> a

-- | `reduce` for an operator that also commutes, so that elements may be combined in any order.
val reduce_comm [n] 'a : (op: a -> a -> a) -> (neutral: a) -> (xs: [n]a) -> a

-- | Running totals: element `i` is the reduction of the first `i + 1` elements.
-- `op` must be associative and `neutral` its neutral element.
val scan [n] 'a : (op: a -> a -> a) -> (neutral: a) -> (xs: [n]a) -> *[n]a

-- | The elements for which `p` holds, in their order.
val filter [n] 'a : (p: a -> bool) -> (xs: [n]a) -> *[]a

-- | The elements for which `p` holds, and the others, both in their order.
val partition [n] 'a : (p: a -> bool) -> (xs: [n]a) -> ?[k].([k]a, [n - k]a)

-- | The elements for which `p1` holds, those of the rest for which `p2` holds, and all others.
val partition2 [n] 'a :
  (p1: a -> bool) -> (p2: a -> bool) -> (xs: [n]a) -> ?[k][l].([k]a, [l]a, [n - k - l]a)

-- | Writes `values[j]` to position `ks[j]` of `dest`, which is consumed. Positions out of bounds
-- are skipped. If different values go to one position, the result there is unspecified.
val scatter 't [k] [n] : (dest: *[k]t) -> (ks: [n]i64) -> (values: [n]t) -> *[k]t

-- | `scatter` into a matrix, at (row, column) positions.
val scatter_2d 't [k] [n] [l] :
  (dest: *[k][n]t) -> (ks: [l](i64, i64)) -> (values: [l]t) -> *[k][n]t

-- | `scatter` into an array of three dimensions.
val scatter_3d 't [k] [n] [o] [l] :
  (dest: *[k][n][o]t) -> (ks: [l](i64, i64, i64)) -> (values: [l]t) -> *[k][n][o]t

-- | Combines `xs[j]` into bin `ks[j]` of `dest`, which is consumed. Positions out of bounds are
-- skipped. `f` must be associative and commutative, and `neutral` its neutral element.
val reduce_by_index 'a [k] [n] :
  (dest: *[k]a) -> (f: a -> a -> a) -> (neutral: a) -> (ks: [n]i64) -> (xs: [n]a) -> *[k]a

-- | `reduce_by_index` into a matrix of bins.
val reduce_by_index_2d 'a [k] [n] [m] :
  (dest: *[k][m]a) -> (f: a -> a -> a) -> (neutral: a) -> (ks: [n](i64, i64)) -> (xs: [n]a)
  -> *[k][m]a

-- | `reduce_by_index` into three dimensions of bins.
val reduce_by_index_3d 'a [k] [n] [m] [l] :
  (dest: *[k][m][l]a) -> (f: a -> a -> a) -> (neutral: a) -> (ks: [n](i64, i64, i64)) -> (xs: [n]a)
  -> *[k][m][l]a

-- | Pairs up the elements of two arrays of one length.
val zip [n] 'a 'b : (xs: [n]a) -> (ys: [n]b) -> *[n](a, b)

-- | Another name for `zip`.
val zip2 [n] 'a 'b : (xs: [n]a) -> (ys: [n]b) -> *[n](a, b)

-- | An array of triples from three arrays of one length.
val zip3 [n] 'a 'b 'c : (xs: [n]a) -> (ys: [n]b) -> (zs: [n]c) -> *[n](a, b, c)

-- | An array of 4-tuples from four arrays of one length.
val zip4 [n] 'a 'b 'c 'd :
  (xs: [n]a) -> (ys: [n]b) -> (zs: [n]c) -> (us: [n]d) -> *[n](a, b, c, d)

-- | An array of 5-tuples from five arrays of one length.
val zip5 [n] 'a 'b 'c 'd 'e :
  (xs: [n]a) -> (ys: [n]b) -> (zs: [n]c) -> (us: [n]d) -> (vs: [n]e) -> *[n](a, b, c, d, e)

-- | The two columns of an array of pairs. Nothing is copied.
val unzip [n] 'a 'b : (xs: [n](a, b)) -> ([n]a, [n]b)

-- | Another name for `unzip`.
val unzip2 [n] 'a 'b : (xs: [n](a, b)) -> ([n]a, [n]b)

-- | The three columns of an array of triples.
val unzip3 [n] 'a 'b 'c : (xs: [n](a, b, c)) -> ([n]a, [n]b, [n]c)

-- | The four columns of an array of 4-tuples.
val unzip4 [n] 'a 'b 'c 'd : (xs: [n](a, b, c, d)) -> ([n]a, [n]b, [n]c, [n]d)

-- | The five columns of an array of 5-tuples.
val unzip5 [n] 'a 'b 'c 'd 'e : (xs: [n](a, b, c, d, e)) -> ([n]a, [n]b, [n]c, [n]d, [n]e)

-- | The array `[0, 1, ..., n - 1]`.
val iota : (n: i64) -> *[n]i64

-- | An array of `n` copies of `x`.
val replicate 't : (n: i64) -> (x: t) -> *[n]t

-- | An equal value that shares no memory with `a`, and so may be updated in place.
val copy 't : (a: t) -> *t

-- | The elements of `xs` followed by those of `ys`.
val (++) [n] [m] 't : (xs: [n]t) -> (ys: [m]t) -> *[n + m]t

-- | The rows of a matrix, one after the other.
val flatten [n] [m] 't : (xs: [n][m]t) -> [n * m]t

-- | Cuts an array into `n` rows of `m`. The sizes come from its type:
-- `unflatten (xs :> [n * m]f32)`.
val unflatten 't [n] [m] : (xs: [n * m]t) -> [n][m]t

-- | Swaps the two outer dimensions. Nothing is copied.
val transpose [n] [m] 't : (a: [n][m]t) -> [m][n]t

-- | `f x` together with `jvp f x x'`.
val jvp2 'a 'b : (f: a -> b) -> (x: a) -> (x': a) -> (b, b)

-- | `f x` together with `vjp f x y'`.
val vjp2 'a 'b : (f: a -> b) -> (x: a) -> (y': b) -> (b, a)

-- | `f x`, with a derivative of your own for reverse mode: `f' y y'` gives the adjoint of `x` from
-- the result `y` and its adjoint `y'`. What `f` uses besides `x` gets no adjoint.
val with_vjp 'a 'b : (f: a -> b) -> (f': b -> b -> a) -> (x: a) -> b

-- | Operations that Futhark's compiler offers to libraries: accumulators and flat slices.
module intrinsics : {
  -- | An array that can only be written, from anywhere inside a parallel operation.
  type~ acc 't

  -- | Writes `value` to position `i`, or combines it with what is there. A position out of bounds
  -- is skipped.
  val acc_write [k] 'a : (target: *acc ([k]a)) -> (i: i64) -> (value: a) -> *acc ([k]a)

  -- | Like `scatter`, but `f` makes any number of writes for each element of `xs`.
  val scatter_stream [k] [n] 'a 'b :
    (dest: *[k]a) -> (f: *acc ([k]a) -> b -> acc ([k]a)) -> (xs: [n]b) -> *[k]a

  -- | Writes the array `f xs[i]` from position `starts[i]` on. Positions out of bounds are skipped.
  val scatter_pieces [k] [n] 'a 'b :
    (dest: *[k]a) -> (starts: [n]i64) -> (f: b -> ?[m].[m]a) -> (xs: [n]b) -> *[k]a

  -- | Like `reduce_by_index`, but `f` makes any number of writes for each element of `xs`.
  val hist_stream [k] [n] 'a 'b :
    (dest: *[k]a) -> (op: a -> a -> a) -> (neutral: a)
    -> (f: *acc ([k]a) -> b -> acc ([k]a)) -> (xs: [n]b) -> *[k]a

  -- | The elements of `xs` at `offset + i1 * s1 + i2 * s2`.
  val flat_index_2d [n] 'a :
    (xs: [n]a) -> (offset: i64)
    -> (n1: i64) -> (s1: i64)
    -> (n2: i64) -> (s2: i64) -> [][]a

  -- | `xs`, which is consumed, with the elements that `flat_index_2d` would give replaced.
  val flat_update_2d [n] [n1] [n2] 'a :
    (xs: *[n]a) -> (offset: i64) -> (s1: i64) -> (s2: i64)
    -> (values: [n1][n2]a) -> *[n]a

  -- | The elements of `xs` at `offset + i1 * s1 + i2 * s2 + i3 * s3`.
  val flat_index_3d [n] 'a :
    (xs: [n]a) -> (offset: i64)
    -> (n1: i64) -> (s1: i64)
    -> (n2: i64) -> (s2: i64)
    -> (n3: i64) -> (s3: i64) -> [][][]a

  -- | `xs`, which is consumed, with the elements that `flat_index_3d` would give replaced.
  val flat_update_3d [n] [n1] [n2] [n3] 'a :
    (xs: *[n]a) -> (offset: i64) -> (s1: i64) -> (s2: i64) -> (s3: i64)
    -> (values: [n1][n2][n3]a) -> *[n]a

  -- | The elements of `xs` at `offset + i1 * s1 + i2 * s2 + i3 * s3 + i4 * s4`.
  val flat_index_4d [n] 'a :
    (xs: [n]a) -> (offset: i64)
    -> (n1: i64) -> (s1: i64)
    -> (n2: i64) -> (s2: i64)
    -> (n3: i64) -> (s3: i64)
    -> (n4: i64) -> (s4: i64) -> [][][][]a

  -- | `xs`, which is consumed, with the elements that `flat_index_4d` would give replaced.
  val flat_update_4d [n] [n1] [n2] [n3] [n4] 'a :
    (xs: *[n]a) -> (offset: i64) -> (s1: i64) -> (s2: i64) -> (s3: i64) -> (s4: i64)
    -> (values: [n1][n2][n3][n4]a) -> *[n]a
}

-- | Conversions to truth values: zero is `false` and any other number `true`.
module bool : from_prim with t = bool

-- | Signed integers of 8 bits.
module i8 : integral with t = i8

-- | Signed integers of 16 bits.
module i16 : integral with t = i16

-- | Signed integers of 32 bits.
module i32 : integral with t = i32

-- | Signed integers of 64 bits.
module i64 : integral with t = i64

-- | Unsigned integers of 8 bits.
module u8 : integral with t = u8

-- | Unsigned integers of 16 bits.
module u16 : integral with t = u16

-- | Unsigned integers of 32 bits.
module u32 : integral with t = u32

-- | Unsigned integers of 64 bits.
module u64 : integral with t = u64

-- | Half-precision floating-point numbers.
module f16 : float with t = f16 with int_t = u16

-- | Single-precision floating-point numbers.
module f32 : float with t = f32 with int_t = u32

-- | Double-precision floating-point numbers.
module f64 : float with t = f64 with int_t = u64
