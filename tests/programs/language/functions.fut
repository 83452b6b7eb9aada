def twice f x = f (f x)
def adder (n: i32) = let doubled = 2 * n in \x -> x + doubled
def (a: i32) +^ (b: i32) = i32.max a b + 1
def swap 'a 'b ((x, y): (a, b)) = (y, x)

-- ==
-- entry: closures
-- input { 3 } output { 13 48 7 }
entry closures (n: i32) =
  let tools = {grow = adder n, scale = (* 2)}
  in (twice tools.grow 1, twice twice tools.scale n, (tools.scale >-> (+ 1)) n)

-- ==
-- entry: sections
-- input { [[1, 2], [3, 9]] } output { [2, 9] [9, 8] [-9, -8] [4, 10] 4 }
entry sections (m: [][]i32) =
  (map (.[1]) m, map (10 -) m[0], map (\x -> (-) x 10) m[0], map (+^ 0) m[1], m[0, 0] `i32.max` 4)

-- ==
-- entry: polymorphic
-- input { 1 [2.5] } output { [2.5] 1 true 1 }
entry polymorphic (a: i32) (b: []f64) =
  let (p, q) = swap (a, b)
  let (r, s) = swap (a, true)
  in (p, q, r, s)

-- An entry point need not name its parameters.
-- ==
-- entry: point_free
-- input { [1, 2] [10, 20] } output { [11, 22] }
entry point_free [n] : [n]i32 -> [n]i32 -> [n]i32 = map2 (+)

def squares = tabulate 4 (\i -> i * i)
def offset = last squares

-- ==
-- entry: constants
-- input { [1i64, 2i64] } output { [10i64, 13i64] }
entry constants (is: []i64) = map (\i -> squares[i] + offset) is

#[noinline]
def hypotenuse (a: f32, b: f32) = f32.sqrt (a * a + b * b)

-- ==
-- entry: not_inlined
-- input { [3f32, 5f32] [4f32, 12f32] } output { [5f32, 13f32] 5f32 }
entry not_inlined (a: []f32) (b: []f32) = (map hypotenuse (zip a b), hypotenuse (a[0], b[0]))

-- ==
-- entry: attributes
-- input { [1, 2, 3] } output { [3, 2, 1] 6 }
entry attributes [n] (xs: [n]i32) =
  (tabulate n (\i -> #[unsafe] xs[n - 1 - i]), #[sequential] #[no_such_attribute(1)] i32.sum xs)
