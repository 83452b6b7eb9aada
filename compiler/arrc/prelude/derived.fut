-- The part of the prelude that is written in the language, over `builtin.fut`.

-- Functions

-- | Returns its argument.
def id '^a (x: a) = x

-- | Returns its first argument, whatever the second is.
def const '^a '^b (x: a) (_: b) : a = x

-- | `x |> f` is `f x`. A pipeline reads in the order in which it runs: `xs |> map f |> f32.sum`.
def (|>) '^a '^b (x: a) (f: a -> b) : b = f x

-- | `f <| x` is `f x`. Prefer `|>`, which also works when the size of `x` is not known beforehand.
def (<|) '^a '^b (f: a -> b) (x: a) = f x

-- | The function that applies `f` and then `g`.
def (>->) '^a '^b '^c (f: a -> b) (g: b -> c) (x: a) : c = g (f x)

-- | The function that applies `g` after `f`.
def (<-<) '^a '^b '^c (g: b -> c) (f: a -> b) (x: a) : c = g (f x)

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

-- | `f x`. The derivative `f'` is unused, since differentiation is not implemented.
def with_vjp 'a 'b (f: a -> b) (_f': b -> b -> a) (x: a) : b = f x

-- | The second part of `f x`. The first is a tape for the derivative `f'`, which is unused.
def with_vjp_tape 'a 'b 'c (f: a -> (c, b)) (_f': (c, b) -> a) (x: a) : b = (f x).1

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

-- | The same array, known to have `n` elements. It fails if it has not.
def sized [m] 't (n: i64) (xs: [m]t) : [n]t = xs :> [n]t

-- | The first `n` elements and the other `m`. The sizes come from the type:
-- `split (xs :> [n + m]f32)`.
def split [n] [m] 't (xs: [n + m]t) : ([n]t, [m]t) = (take n xs, sized m (drop n xs))

-- | The elements from last to first.
def reverse [n] 't (xs: [n]t) : [n]t = xs[::-1]

-- | Merges the three outer dimensions into one.
def flatten_3d [n] [m] [l] 't (xs: [n][m][l]t) : [n * m * l]t = xs |> flatten |> flatten

-- | Merges the four outer dimensions into one.
def flatten_4d [n] [m] [l] [k] 't (xs: [n][m][l][k]t) : [n * m * l * k]t = flatten_3d (flatten xs)

-- | Splits the outer dimension into three, whose sizes come from the type.
def unflatten_3d 't [n] [m] [l] (xs: [n * m * l]t) : [n][m][l]t = unflatten (unflatten xs)

-- | Splits the outer dimension into four, whose sizes come from the type.
def unflatten_4d 't [n] [m] [l] [k] (xs: [n * m * l * k]t) : [n][m][l][k]t =
  unflatten_3d (unflatten xs)

-- New arrays

-- | The positions of an array: `iota (length xs)`.
def indices [n] 't (_: [n]t) : *[n]i64 = iota n

-- | Copies of `x`, as many as the expected type says.
def rep 't [n] (x: t) : *[n]t = replicate n x

-- | `xs ++ ys`.
def concat [n] [m] 't (xs: [n]t) (ys: [m]t) : *[n + m]t = xs ++ ys

-- | Another name for `copy`.
def manifest 't (a: t) : *t = copy a

-- | Element `i` is `xs[(i + r) % n]`: the array moved left by `r`, like `np.roll(xs, -r)`.
def rotate [n] 't (r: i64) (xs: [n]t) : *[n]t =
  let shift = r % i64.max n 1
  let from i = if i + shift < n then i + shift else i + shift - n
  in tabulate n (\i -> #[unsafe] xs[from i])

-- | The matrix whose element `[i, j]` is `f i j`.
def tabulate_2d 'a (n: i64) (m: i64) (f: i64 -> i64 -> a) : *[n][m]a =
  let columns = iota m
  in tabulate n (\i -> map (f i) columns)

-- | The array whose element `[i, j, k]` is `f i j k`.
def tabulate_3d 'a (n: i64) (m: i64) (o: i64) (f: i64 -> i64 -> i64 -> a) : *[n][m][o]a =
  let layers = iota o
  in tabulate_2d n m (\i j -> map (f i j) layers)

-- | Another name for `map`.
def map1 'a [n] 'x (f: a -> x) (as: [n]a) : *[n]x = map f as

-- | Applies `f` to the elements at each position of two arrays: `map2 (+) xs ys`.
def map2 'a 'b [n] 'x (f: a -> b -> x) (as: [n]a) (bs: [n]b) : *[n]x =
  tabulate n (\i ->
    let (a, b) = #[unsafe] (as[i], bs[i])
    in f a b)

-- | Applies `f` to the elements at each position of three arrays.
def map3 'a 'b 'c [n] 'x (f: a -> b -> c -> x) (as: [n]a) (bs: [n]b) (cs: [n]c) : *[n]x =
  tabulate n (\i ->
    let (a, b, c) = #[unsafe] (as[i], bs[i], cs[i])
    in f a b c)

-- | Applies `f` to the elements at each position of four arrays.
def map4 'a 'b 'c 'd [n] 'x (f: a -> b -> c -> d -> x)
         (as: [n]a) (bs: [n]b) (cs: [n]c) (ds: [n]d) : *[n]x =
  tabulate n (\i ->
    let (a, b, c, d) = #[unsafe] (as[i], bs[i], cs[i], ds[i])
    in f a b c d)

-- | Applies `f` to the elements at each position of five arrays.
def map5 'a 'b 'c 'd 'e [n] 'x (f: a -> b -> c -> d -> e -> x)
         (as: [n]a) (bs: [n]b) (cs: [n]c) (ds: [n]d) (es: [n]e) : *[n]x =
  tabulate n (\i ->
    let (a, b, c, d, e) = #[unsafe] (as[i], bs[i], cs[i], ds[i], es[i])
    in f a b c d e)

-- | Running totals that leave out the element itself, so the first is `ne`.
-- `op` must be associative and `ne` its neutral element.
def exscan [n] 'a (op: a -> a -> a) (ne: a) (as: [n]a) : *[n]a =
  scan op ne (tabulate n (\i -> if i == 0 then ne else #[unsafe] as[i - 1]))

-- | A histogram of `k` bins: bin `i` combines every `as[j]` whose `is[j]` is `i`. Positions out of
-- bounds are skipped. `op` must be associative and commutative, and `ne` its neutral element.
def hist 'a [n] (op: a -> a -> a) (ne: a) (k: i64) (is: [n]i64) (as: [n]a) : *[k]a =
  reduce_by_index (replicate k ne) op ne is as

-- | An array of `k` elements, with `vs[j]` at position `is[j]` and `x` elsewhere. See `scatter`.
def spread 't [n] (k: i64) (x: t) (is: [n]i64) (vs: [n]t) : *[k]t = scatter (replicate k x) is vs

-- | Joins the arrays of differing lengths that `f` gives, beside one more value for each element.
-- The results are the lengths, flags that mark where each array starts, those positions, the joined
-- array and the other values. `f` runs twice: in parallel to measure, and in a loop to fill in.
def flatmap [n] 'a 'b 'c (f: a -> ?[k].([k]b, c)) (as: [n]a)
    : ?[m].([n]i64, [m]bool, [n]i64, [m]b, [n]c) =
  let (lengths, others) = unzip (map (\x -> let (piece, other) = f x in (length piece, other)) as)
  let starts = exscan (+) 0 lengths
  let total = i64.sum lengths
  let joined =
    loop joined = #[blank] (copy ??? : [total]b) for i < n do
      let (from, to) = (starts[i], starts[i] + lengths[i])
      in joined with [from:to] = sized (to - from) (f as[i]).0
  in (lengths, spread total false starts (replicate n true), starts, joined, others)

-- | `flatmap` for a function that gives only an array.
def flatmap' [n] 'a 'b (f: a -> ?[k].[k]b) (as: [n]a) : ?[m].([n]i64, [m]bool, [n]i64, [m]b) =
  let result = flatmap (\x -> (f x, ())) as
  in (result.0, result.1, result.2, result.3)

-- Summaries

-- | Whether every element is true, as it is when there are none.
def and [n] (xs: [n]bool) : bool = reduce_comm (&&) true xs

-- | Whether at least one element is true.
def or [n] (xs: [n]bool) : bool = reduce_comm (||) false xs

-- | Whether `f` holds for every element.
def all [n] 'a (f: a -> bool) (as: [n]a) : bool = and (map f as)

-- | Whether `f` holds for at least one element.
def any [n] 'a (f: a -> bool) (as: [n]a) : bool = or (map f as)

-- | Feeds the elements to `f` one at a time, first to last. Unlike `reduce` it is sequential.
def foldl [n] 'a 'b (f: a -> b -> a) (acc: a) (bs: [n]b) : a =
  loop state = acc for x in bs do f state x

-- | Feeds the elements to `f` one at a time, last to first.
def foldr [n] 'a 'b (f: b -> a -> a) (acc: a) (bs: [n]b) : a =
  loop state = acc for x in reverse bs do f x state
