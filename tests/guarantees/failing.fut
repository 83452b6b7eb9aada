-- Each `in_...` entry fails inside one kind of kernel when `ds` holds a zero.
def part (d: i64) = 6 / d

entry in_map (ds: []i64) = i64.sum (map (+ 1) (reverse (scan (+) 0 (map part ds))))
entry in_reduce (ds: []i64) = i64.sum (map part ds)
entry in_operator (ds: []i64) = reduce (\a b -> a * b / b) 1 ds
entry in_filter (ds: []i64) = length (filter (\d -> part d > 0) ds)
entry in_hist (ds: []i64) = (hist (+) 0 7 (map part ds) ds)[6]
entry in_scatter (ds: []i64) = (scatter (replicate 7 0) (map part ds) ds)[6]
entry in_nest [n] (ds: [n]i64) =
  (tabulate 3 (\i -> let sums = scan (+) i (map part ds) in sums[i] + sums[n - 1]))[0]

entry shared_in_map (xs: []i64) (d: i64) = map (\x -> x + 100 / d) xs
entry shared_in_reduce (xs: []i64) (d: i64) = i64.sum (map (\x -> x + 100 / d) xs)
entry shared_if_positive (xs: []i64) (d: i64) = map (\x -> if x > 0 then x + 100 / d else 0) xs

entry indexed (xs: [][]i32) (is: []i64) = map (\i -> xs[1, i]) is
entry asserted (xs: []i32) = map (\x -> assert (x < 7) x) xs
entry coerced (ns: []i64) = map (\n -> i64.sum (iota n :> [3]i64)) ns

entry counted (n: i64) = scan (+) 0 (iota n)
entry table (n: i64) (m: i64) = tabulate_2d n m (\i j -> i ^ j)
entry temporaries (ns: []i64) = map (\n -> last (scan (+) 0 (iota n))) ns

entry shifted (x: u8) (by: u8) = x << by
entry divided (xs: []i32) (ys: []i32) = map2 (/) xs ys
entry repeated (n: i64) (x: f32) = f32.sum (tabulate n (\i -> if i < 0 then 0 else x + f32.i64 (i >> 40)))
entry halved (xs: []u8) = map (>> 1) xs
entry forever (xs: []i64) = map (\x -> loop x while x != 1 do x + 2) xs
entry for_ages (xs: []i64) = loop xs for _i < i64.highest do scan (^) 0 xs
