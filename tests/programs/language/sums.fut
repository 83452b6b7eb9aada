type shape = #dot | #circle f32 | #box {w: f32, h: f32}
type option 't = #none | #some t

def area (s: shape) : f32 =
  match s
  case #dot -> 0
  case #circle r -> 3 * r * r
  case #box {w, h} -> w * h

def shape_of (k: i32) : shape =
  match k
  case 0 -> #dot
  case -1 -> #circle 2
  case _ -> #box {w = f32.i32 k, h = 2}

-- ==
-- entry: areas
-- input { [0, -1, 4] } output { [0f32, 12f32, 8f32] }
entry areas (ks: []i32) = map shape_of ks |> map area

-- ==
-- entry: nested_patterns
-- input { 1 true } output { 10 }
-- input { 5 true } output { 5 }
-- input { 5 false } output { -1 }
-- input { 0 true } output { -2 }
entry nested_patterns (x: i32) (flag: bool) =
  let value: option i32 = if x == 0 then #none else #some x
  in match (value, flag)
     case (#some 1, _) -> 10
     case (#some y, true) -> y
     case (_, false) -> -1
     case _ -> -2

-- ==
-- entry: first_positive
-- input { [-1, 0, 7, 9] } output { 7 }
-- input { [-1] } output { 0 }
entry first_positive (xs: []i32) =
  let first (a: option i32) b = match a case #none -> b case _ -> a
  in match reduce first #none (map (\x -> if x > 0 then #some x else #none) xs)
     case #some x -> x
     case #none -> 0

-- ==
-- entry: array_payloads
-- input { [[1, 2], [0, 4], [5, 6]] } output { [[1, 2], [-1, -1], [5, 6]] }
entry array_payloads [n] [m] (rows: [n][m]i32) =
  let checked (row: [m]i32) : option ([m]i32) = if row[0] == 0 then #none else #some row
  in map checked rows
     |> map (\r -> match r case #some row -> row case #none -> replicate m (-1))

-- Only the payloads of the constructor at hand are compared.
-- ==
-- entry: equal
-- input { 0 0 } output { true }
-- input { 3 3 } output { true }
-- input { 3 4 } output { false }
-- input { 0 -1 } output { false }
entry equal (a: i32) (b: i32) = shape_of a == shape_of b

-- More cases than are tested one inside the other.
-- ==
-- entry: many_cases
-- input { [0u8, 7u8, 13u8, 97u8, 200u8] } output { [3, 6, 7, -1, 0] }
entry many_cases (ks: []u8) =
  let digit (k: u8) =
    match k
    case 0 -> 3 case 1 -> 1 case 2 -> 4 case 3 -> 1 case 4 -> 5 case 5 -> 9 case 6 -> 2
    case 7 -> 6 case 8 -> 5 case 9 -> 3 case 10 -> 5 case 11 -> 8 case 12 -> 9 case 13 -> 7
    case 'a' -> -1
    case _ -> 0
  in map digit ks
