-- The part of the prelude that is written in the language, over `builtin.fut`.

-- Functions

-- | Returns its argument.
def id '^a (x: a) = x

-- | Returns its first argument, whatever the second is.
def const '^a '^b (x: a) (_: b) : a = x

-- | `x |> f` is `f x`. A pipeline reads in the order in which it runs: `xs |> map f |> f32.sum`.
def (|>) '^a '^b (input: a) (step: a -> b) : b = step input

-- | `f <| x` is `f x`. Prefer `|>`, which also works when the size of `x` is not known beforehand.
def (<|) '^a '^b (step: a -> b) (input: a) = step input

-- | The function that applies `first` and then `next`.
def (>->) '^a '^b '^c (first: a -> b) (next: b -> c) (input: a) : c = next (first input)

-- | The function that applies `next` after `first`.
def (<-<) '^a '^b '^c (next: b -> c) (first: a -> b) (input: a) : c = next (first input)

-- | `f` with its two arguments swapped.
def flip '^a '^b '^c (f: a -> b -> c) (y: b) (x: a) : c = f x y

-- | Lets a function of a pair take the two parts one by one.
def curry '^a '^b '^c (f: (a, b) -> c) (x: a) (y: b) : c = f (x, y)

-- | Lets a function of two arguments take them as a pair.
def uncurry '^a '^b '^c (f: a -> b -> c) (x: a, y: b) : c = f x y

-- | Applies `f` to `x`, then to the result, `n` times in all.
def iterate 'a (n: i32) (f: a -> a) (x: a) =
  loop state = x for _round < n do f state

-- | Applies `f` again and again as long as `p` holds, perhaps not at all.
def iterate_while 'a (p: a -> bool) (f: a -> a) (x: a) =
  loop state = x while p state do f state

-- | Applies `f` again and again until `p` holds, perhaps not at all.
def iterate_until 'a (p: a -> bool) (f: a -> a) (x: a) =
  iterate_while (\state -> !(p state)) f x

-- | Prints `x` and returns it, like `#[trace] x`.
def trace 't (x: t) : t = #[trace(trace)] x

-- | Returns its argument, but the optimiser neither simplifies nor fuses across it.
def opaque 't (value: t) : t = #[opaque] value

-- | Returns its argument. It is a breakpoint in Futhark's own interpreter.
def break 't (x: t) : t = x

-- Derivatives

-- | Forward mode: how `f x` changes as `x` moves in the direction `x'`. `jvp f x 1` is the slope of
-- a function of one number.
def jvp 'a 'b (f: a -> b) (x: a) (x': a) : b = (jvp2 f x x').1

-- | Reverse mode: how the parts of `f x`, weighted by `y'`, change with each part of `x`.
-- `vjp f x 1` is the gradient of a function that gives one number.
def vjp 'a 'b (f: a -> b) (x: a) (y': b) : a = (vjp2 f x y').1

-- | `jvp` in several directions at once.
def jmp 'a 'b [n] (f: a -> b) (x: a) (x': [n]a) : [n]b = map (jvp f x) x'

-- | `f x` together with `jmp f x x'`.
def jmp2 'a 'b [n] (f: a -> b) (x: a) (x': [n]a) : (b, [n]b) = (f x, jmp f x x')

-- | `vjp` for several adjoints at once.
def mjp 'a 'b [n] (f: a -> b) (x: a) (y': [n]b) : [n]a = map (vjp f x) y'

-- | `f x` together with `mjp f x y'`.
def mjp2 'a 'b [n] (f: a -> b) (x: a) (y': [n]b) : (b, [n]a) = (f x, mjp f x y')

-- | The second part of `f x`, with a derivative of your own for reverse mode: `f'` gets the first
-- part of `f x` and the adjoint of the second, and gives the adjoint of `x`.
def with_vjp_tape 'a 'b 'c (f: a -> (c, b)) (f': (c, b) -> a) (x: a) : b =
  (with_vjp f (\y y' -> f' (y.0, y'.1)) x).1

-- Scalars

-- | `!x`, as a function that can be passed to another.
def not (x: bool) : bool = !x

-- | Short for `f32.i32`.
def r32 (x: i32) : f32 = f32.i32 x

-- | Short for `f64.i32`.
def r64 (x: i32) : f64 = f64.i32 x

-- | Short for `i32.f32`.
def t32 (x: f32) : i32 = i32.f32 x

-- | Short for `i32.f64`.
def t64 (x: f64) : i32 = i32.f64 x

-- Parts of arrays. None of these copies.

-- | The number of elements; of a matrix, the number of rows.
def length [n] 't (_: [n]t) : i64 = n

-- | Whether there are no elements.
def null [n] 't (_: [n]t) : bool = n == 0

-- | The first element. It fails on an empty array.
def head [n] 't (xs: [n]t) = xs[0]

-- | The last element. It fails on an empty array.
def last [n] 't (xs: [n]t) = xs[n - 1]

-- | The first `i` elements. It fails if there are fewer.
def take [n] 't (i: i64) (xs: [n]t) : [i]t = xs[:i]

-- | What follows the first `i` elements. It fails if there are fewer.
def drop [n] 't (i: i64) (xs: [n]t) : [n - i]t = xs[i:]

-- | What follows the first element. It fails on an empty array.
def tail [n] 't (xs: [n]t) : [n - 1]t = drop 1 xs

-- | What precedes the last element. It fails on an empty array.
def init [n] 't (xs: [n]t) : [n - 1]t = take (n - 1) xs

-- | The same array, known to have `size` elements. It fails if it has not.
def sized [n] 't (size: i64) (xs: [n]t) : [size]t = xs :> [size]t

-- | The first `n` elements and the other `m`. The sizes come from the type:
-- `split (xs :> [n + m]f32)`.
def split [n] [m] 't (whole: [n + m]t) : ([n]t, [m]t) = (take n whole, sized m (drop n whole))

-- | The elements from last to first.
def reverse [n] 't (xs: [n]t) : [n]t = xs[::-1]

-- | Merges the three outer dimensions into one.
def flatten_3d [a] [b] [c] 't (cube: [a][b][c]t) : [a * b * c]t = cube |> flatten |> flatten

-- | Merges the four outer dimensions into one.
def flatten_4d [a] [b] [c] [d] 't (xs: [a][b][c][d]t) : [a * b * c * d]t = flatten_3d (flatten xs)

-- | Splits the outer dimension into three, whose sizes come from the type.
def unflatten_3d [a] [b] [c] 't (flat: [a * b * c]t) : [a][b][c]t = flat |> unflatten |> unflatten

-- | Splits the outer dimension into four, whose sizes come from the type.
def unflatten_4d [a] [b] [c] [d] 't (flat: [a * b * c * d]t) : [a][b][c][d]t =
  unflatten_3d (unflatten flat)

-- New arrays

-- | The positions of an array: `iota (length xs)`.
def indices [n] 't (_: [n]t) : *[n]i64 = iota n

-- | Copies of `x`, as many as the expected type says.
def rep 't [n] (x: t) : *[n]t = replicate n x

-- | `front ++ back`.
def concat [n] [m] 't (front: [n]t) (back: [m]t) : *[n + m]t = front ++ back

-- | Another name for `copy`.
def manifest 't (a: t) : *t = copy a

-- | Element `i` is `xs[(i + r) % n]`: the array moved left by `r`, like `np.roll(xs, -r)`.
def rotate [n] 't (r: i64) (xs: [n]t) : *[n]t =
  let shift = r % i64.max n 1
  let from i = if i + shift < n then i + shift else i + shift - n
  in tabulate n (\i -> #[unsafe] xs[from i])

-- | The matrix whose element `[i, j]` is `f i j`.
def tabulate_2d 't (rows: i64) (columns: i64) (f: i64 -> i64 -> t) : *[rows][columns]t =
  let js = iota columns
  in tabulate rows (\i -> map (f i) js)

-- | The array whose element `[i, j, k]` is `f i j k`.
def tabulate_3d 't (a: i64) (b: i64) (c: i64) (f: i64 -> i64 -> i64 -> t) : *[a][b][c]t =
  let ks = iota c
  in tabulate_2d a b (\i j -> map (f i j) ks)

-- | Another name for `map`.
def map1 [n] 'a 'r (f: a -> r) (xs: [n]a) : *[n]r = map f xs

-- | Applies `f` to the elements at each position of two arrays: `map2 (+) xs ys`.
def map2 [n] 'a 'b 'r (f: a -> b -> r) (xs: [n]a) (ys: [n]b) : *[n]r =
  tabulate n (\i ->
    let (a, b) = #[unsafe] (xs[i], ys[i])
    in f a b)

-- | Applies `f` to the elements at each position of three arrays.
def map3 [n] 'a 'b 'c 'r (f: a -> b -> c -> r) (xs: [n]a) (ys: [n]b) (zs: [n]c) : *[n]r =
  tabulate n (\i ->
    let (a, b, c) = #[unsafe] (xs[i], ys[i], zs[i])
    in f a b c)

-- | Applies `f` to the elements at each position of four arrays.
def map4 [n] 'a 'b 'c 'd 'r (f: a -> b -> c -> d -> r)
         (xs: [n]a) (ys: [n]b) (zs: [n]c) (us: [n]d) : *[n]r =
  tabulate n (\i ->
    let (a, b, c, d) = #[unsafe] (xs[i], ys[i], zs[i], us[i])
    in f a b c d)

-- | Applies `f` to the elements at each position of five arrays.
def map5 [n] 'a 'b 'c 'd 'e 'r (f: a -> b -> c -> d -> e -> r)
         (xs: [n]a) (ys: [n]b) (zs: [n]c) (us: [n]d) (vs: [n]e) : *[n]r =
  tabulate n (\i ->
    let (a, b, c, d, e) = #[unsafe] (xs[i], ys[i], zs[i], us[i], vs[i])
    in f a b c d e)

-- | Running totals that leave out the element itself, so the first is `neutral`.
-- `op` must be associative and `neutral` its neutral element.
def exscan [n] 'a (op: a -> a -> a) (neutral: a) (xs: [n]a) : *[n]a =
  scan op neutral (tabulate n (\i -> if i == 0 then neutral else #[unsafe] xs[i - 1]))

-- | A histogram of `k` bins: bin `i` combines every `xs[j]` whose `ks[j]` is `i`. Positions out of
-- bounds are skipped. `op` must be associative and commutative, and `neutral` its neutral element.
def hist 'a [n] (op: a -> a -> a) (neutral: a) (k: i64) (ks: [n]i64) (xs: [n]a) : *[k]a =
  reduce_by_index (replicate k neutral) op neutral ks xs

-- | An array of `k` elements, with `values[j]` at position `ks[j]` and `x` elsewhere.
def spread 't [n] (k: i64) (x: t) (ks: [n]i64) (values: [n]t) : *[k]t =
  scatter (replicate k x) ks values

-- | Joins the arrays of differing lengths that `f` gives, beside one more value for each element.
-- The results are the lengths, flags that mark where each array starts, those positions, the joined
-- array and the other values. `f` runs twice: once to measure, and once to fill in.
def flatmap [n] 'a 'b 'c (f: a -> ?[k].([k]b, c)) (xs: [n]a)
    : ?[total].([n]i64, [total]bool, [n]i64, [total]b, [n]c) =
  let (lengths, others) = unzip (map (\x -> let (piece, other) = f x in (length piece, other)) xs)
  let starts = exscan (+) 0 lengths
  let total = i64.sum lengths
  let blank = #[blank] (copy ??? : [total]b)
  let joined = intrinsics.scatter_pieces blank starts (\x -> (f x).0) xs
  in (lengths, spread total false starts (replicate n true), starts, joined, others)

-- | `flatmap` for a function that gives only an array.
def flatmap' [n] 'a 'b (f: a -> ?[k].[k]b) (xs: [n]a)
    : ?[total].([n]i64, [total]bool, [n]i64, [total]b) =
  let result = flatmap (\x -> (f x, ())) xs
  in (result.0, result.1, result.2, result.3)

-- Summaries

-- | Whether every element is true, as it is when there are none.
def and [n] (xs: [n]bool) : bool = reduce_comm (&&) true xs

-- | Whether at least one element is true.
def or [n] (xs: [n]bool) : bool = reduce_comm (||) false xs

-- | Whether `f` holds for every element.
def all [n] 'a (f: a -> bool) (xs: [n]a) : bool = and (map f xs)

-- | Whether `f` holds for at least one element.
def any [n] 'a (f: a -> bool) (xs: [n]a) : bool = or (map f xs)

-- | Feeds the elements to `f` one at a time, first to last. Unlike `reduce` it is sequential.
def foldl [n] 'a 'b (f: a -> b -> a) (acc: a) (ys: [n]b) : a =
  loop state = acc for x in ys do f state x

-- | Feeds the elements to `f` one at a time, last to first.
def foldr [n] 'a 'b (f: b -> a -> a) (acc: a) (ys: [n]b) : a =
  loop state = acc for x in reverse ys do f x state
