-- ==
-- entry: counted
-- input { 10u8 } output { 55 45u8 }
-- input { 0u8 } output { 0 0u8 }
entry counted (n: u8) =
  let (a, _, total) = loop (a, b, total) = (0, 1, 0) for i < i8.u8 n do (b, a + b, total + u8.i8 i)
  in (a, total)

-- ==
-- entry: over_elements
-- input { [1, 2, 3] } output { 123 321 }
entry over_elements (digits: []i32) =
  (loop n = 0 for d in digits do n * 10 + d, foldr (\d n -> n * 10 + d) 0 digits)

-- ==
-- entry: collatz
-- input { [1, 6, 27] } output { [0, 8, 111] }
entry collatz (starts: []i32) =
  let next x = if x % 2 == 0 then x / 2 else 3 * x + 1
  let steps x = (loop (x, k) = (x, 0) while x != 1 do (next x, k + 1)).1
  in map steps starts

-- ==
-- entry: growing
-- input { 3 } output { [1, 3, 3, 1] }
-- input { -1 } output { [1] }
entry growing (n: i32) =
  loop row = [1] for _i < n do
    let k = length row + 1
    in map2 (+) (sized k ([0] ++ row)) (sized k (row ++ [0]))

-- ==
-- entry: sieve
-- input { 20i64 } output { [2i64, 3i64, 5i64, 7i64, 11i64, 13i64, 17i64, 19i64] }
entry sieve (n: i64) =
  let (primes, _) =
    loop (primes, rest) = ([], 2..<n) while length rest > 0 do
      let p = head rest
      in (primes ++ [p], filter (\x -> x % p != 0) rest)
  in primes

-- Two arrays that trade places trade sizes too.
-- ==
-- entry: swapped
-- input { [1] [2, 3] 1 } output { [2, 3] [1] }
-- input { [1] [2, 3] 2 } output { [1] [2, 3] }
entry swapped (xs: []i32) (ys: []i32) (n: i32) = loop (xs, ys) for _i < n do (ys, xs)
