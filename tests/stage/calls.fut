-- Functions that stay calls: each uses one part of the calling convention.

#[noinline] def doubled (xs: []i64) = map (* 2) xs
#[noinline] def positives (xs: []i64) = filter (> 0) xs
#[noinline] def bump (xs: *[]i64) (i: i64) : *[]i64 = xs with [i] = xs[i] + 1
#[noinline] def either [n] (c: bool) (xs: [n]i64) (ys: [n]i64) = if c then xs else ys
#[noinline] def middle (xs: []i64) = xs[1:length xs - 1]
#[noinline] def fresh (xs: []i64) = (copy xs, copy xs)
#[noinline] def table (i: i64) = let t = [3, 1, 4, 1, 5i64] in (t[i % 5], t)
#[noinline] def mapped 'a 'b (f: a -> b) (xs: []a) = map f xs
#[noinline] def zeros [n] (x: i64) : [n]i64 = replicate n x
#[noinline] def total (xs: []i64) = i64.sum xs

def conventions [n] (xs: [n]i64) =
  let (a, b) = fresh xs
  let (t0, t) = table n
  let carried =
    loop acc = xs for i < 5 do either (i % 2 == 0) (map (+ i) acc) acc
  let z: [n]i64 = zeros t0
  in ( doubled xs[::-1] ++ positives xs ++ middle (doubled xs)
     , bump (bump a 0) 1 ++ b ++ xs
     , (copy t with [0] = 9) ++ (table 0).1
     , carried ++ z ++ mapped (+ n) xs ++ mapped (+ t0) xs
     )

entry on_host (xs: []i64) = conventions xs

entry in_kernel (rows: [][]i64) =
  map (\row -> let (a, b, c, d) = conventions row in map2 (*) (a ++ b ++ c ++ d) (indices (a ++ b ++ c ++ d)) |> total)
      rows

-- Recursion

def fib (n: i64) : i64 = if n < 2 then n else fib (n - 1) + fib (n - 2)

def quicksort [n] 't (less: t -> t -> bool) (xs: [n]t) : [n]t =
  if n <= 1 then xs else
  let (low, high) = partition (`less` xs[0]) xs[1:]
  in quicksort less low ++ [xs[0]] ++ quicksort less high :> [n]t

def ackermann (m: i64) (n: i64) : i64 =
  if m == 0 then n + 1 else if n == 0 then ackermann (m - 1) 1 else ackermann (m - 1) (ackermann m (n - 1))

def paths (n: i64) : i64 = if n == 0 then 1 else i64.sum (map paths (iota n))

def times (f: i64 -> i64) (n: i64) (x: i64) : i64 = if n == 0 then x else 0 + times f (n - 1) (f x)
def mutual (g: i64 -> i64) (n: i64) : i64 = if n == 0 then g 0 else times (\x -> x + n + mutual g (n - 1)) 2 0

def ramp [n] (x: i64) : [n]i64 = if n == 0 then ([] :> [n]i64) else [x] ++ (ramp (x + 1) : [n - 1]i64) :> [n]i64

entry recursive (n: i64) (xs: []i64) =
  ([fib n, ackermann 2 n, paths n, mutual (+ n) 3], quicksort (\a b -> a % n < b % n) xs, ramp 1 : [n]i64)

entry sort_rows (rows: [][]i64) = (map (quicksort (<)) rows, map (\row -> fib (row[0] % 12)) rows)

def count_up (xs: *[]i64) (i: i64) : *[]i64 =
  if i == length xs then xs else count_up (xs with [i] = xs[i - 1] + i) (i + 1)

def search [n] (xs: [n]i64) (x: i64) (first: i64) : i64 =
  if length xs <= 1 then first else
  let half = length xs / 2
  in if x < xs[half] then search xs[:half] x first else search xs[half:] x (first + half)

entry tail_calls (n: i64) = let xs = count_up (replicate n 0) 1 in (last xs, map (\x -> search xs x 0) [0, 7, 10])

def depth (n: i64) : i64 = if n == 0 then 0 else 1 + depth (n - 1)
entry deep (n: i64) (m: i64) = depth n + i64.sum (map (\i -> depth (m + i)) (iota (n % 2 + 2)))

-- Constants

def squares = #[trace(squares)] scan (+) 0 (map (\i -> 2 * i + 1) (iota 6))
def odd_squares = filter (\x -> x % 2 == 1) squares
#[noinline] def look_up (i: i64) = squares[i] + length odd_squares
entry first_user (i: i64) = (look_up i, copy squares)
entry second_user (i: i64) = copy odd_squares with [0] = look_up i
