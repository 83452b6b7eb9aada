-- | Rows of differing lengths, kept as one flat array and the rows' lengths. The work is shared out
-- evenly, however uneven the rows are.

-- | Where each row starts.
local def starts_of [k] (lengths: [k]i64) : *[k]i64 =
  assert (all (>= 0) lengths `otherwise` "a length or a count cannot be negative")
    (exscan (+) 0 lengths)

local def scan_from [n] 't (op: t -> t -> t) (neutral: t) (firsts: [n]bool) (xs: [n]t) : *[n]t =
  let combine (earlier_first, a) (first, b) = (earlier_first || first, if first then b else op a b)
  in map (.1) (scan combine (false, neutral) (zip firsts xs))

-- | `scan` within each segment. `lengths` must add up to the length of `xs`.
--
-- >>> segmented_scan (+) 0 [2, 0, 3] [1, 2, 3, 4, 5]
-- [1, 3, 3, 7, 12]
def segmented_scan [k] [n] 't (op: t -> t -> t) (neutral: t) (lengths: [k]i64) (xs: [n]t) : *[n]t =
  let starts =
    assert ((i64.sum lengths == n) `otherwise` "the segments' lengths must add up to the array's")
      (starts_of lengths)
  in scan_from op neutral (spread n false starts (replicate k true)) xs

-- | `reduce` within each segment. An empty one gives `neutral`.
--
-- >>> segmented_reduce (+) 0 [2, 0, 3] [1, 2, 3, 4, 5]
-- [3, 0, 12]
def segmented_reduce [k] [n] 't (op: t -> t -> t) (neutral: t) (lengths: [k]i64) (xs: [n]t) : *[k]t =
  let totals = segmented_scan op neutral lengths xs
  in map2 (\length end -> if length == 0 then neutral else totals[end - 1])
       lengths (scan (+) 0 lengths)

-- | For each element `x` in turn, the values `get x 0` to `get x (size x - 1)`.
--
-- >>> expand id (\x i -> 10 * x + i) [2, 0, 3]
-- [20, 21, 30, 31, 32]
def expand [k] 'a 'b (size: a -> i64) (get: a -> i64 -> b) (xs: [k]a) : *[]b =
  let lengths = map size xs
  let (starts, n) = (starts_of lengths, i64.sum lengths)
  let marks = map2 (\start length -> if length > 0 then start else -1) starts lengths
  let owners = scan i64.max i64.lowest (spread n 0 marks (iota k))
  in map2 (\owner i -> get (at xs owner) (i - at starts owner)) owners (iota n)

-- | Each element as many times as its count says.
--
-- >>> repeat [2, 0, 1] [7, 8, 9]
-- [7, 7, 9]
def repeat [k] 't (counts: [k]i64) (xs: [k]t) : *[]t = expand (.0) (\x _ -> x.1) (zip counts xs)

-- | The distinct keys in rising order, and for each the `reduce` of its values, in their order. For
-- small integer keys, `hist` is quicker.
--
-- >>> group_by (+) 0 [7, 3, 7] [1, 2, 4]
-- ([3, 7], [2, 5])
def group_by [n] 'scalar 't (op: t -> t -> t) (neutral: t) (keys: [n]scalar) (values: [n]t)
    : ?[k].(*[k]scalar, *[k]t) =
  let order = argsort keys
  let sorted = gather keys order
  let firsts = tabulate n (\i -> i == 0 || before (at sorted (i - 1)) (at sorted i))
  let lasts = filter (\i -> i == n - 1 || at firsts (i + 1)) (iota n)
  in (gather sorted lasts, gather (scan_from op neutral firsts (gather values order)) lasts)
