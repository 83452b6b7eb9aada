import "lib/monoids"

module product (N: numeric) : monoid with t = N.t = {
  type t = N.t
  def neutral = N.i32 1
  def join = (N.*)
}

module ints = folding (product i32)
module floats = folding (product f64)

-- ==
-- entry: parametric
-- input { 3 } output { 81 0.125 }
entry parametric (x: i32) = (ints.power x 4, floats.power 0.5 (i64.i32 x))

module stack : {
  type~ t 'a
  val empty 'a : () -> t a
  val push 'a : a -> t a -> t a
  val items 'a : t a -> []a
} = {
  type~ t 'a = ?[n].[n]a
  def empty 'a () : t a = []
  def push x xs = [x] ++ xs
  def items xs = xs
}

-- ==
-- entry: hidden_size
-- input { 3 } output { [2, 1, 0] }
entry hidden_size (n: i32) = stack.items (loop s = stack.empty () for i < n do stack.push i s)

module outer = {
  local def secret = 40i32
  module inner = {def answer = secret + 2}
  open inner
}

-- ==
-- entry: scopes
-- input { 4f32 } output { 42 42 6f32 }
entry scopes (x: f32) = (outer.answer, outer.inner.(answer), f32.(sqrt x + x))

module bits : {
  type t [n]
  val clear [n] : t [n]
  val set [n] : i64 -> t [n] -> t [n]
  val summary [n] : t [n] -> (i64, i64)
} = {
  type t [n] = {flags: [n]bool, changes: i64}
  def clear [n] : t [n] = {flags = replicate n false, changes = 0}
  def set [n] (i: i64) (b: t [n]) : t [n] =
    {flags = copy b.flags with [i] = true, changes = b.changes + 1}
  def summary [n] (b: t [n]) = (n, i64.sum (map i64.bool b.flags) + b.changes)
}

-- ==
-- entry: abstract_with_a_size
-- input { 2i64 } output { [3i64, 3i64] [2i64, 2i64] }
entry abstract_with_a_size (n: i64) =
  tabulate n (\i -> bits.set i (bits.clear : bits.t [n + 1])) |> map bits.summary |> unzip

module delayed : {
  type^ t
  val of : i32 -> t
  val force : t -> i32
} = {
  type^ t = i32 -> i32
  def of x = (+ x)
  def force (f: t) = f 1
}

-- ==
-- entry: abstract_function
-- input { 4 } output { 5 }
entry abstract_function (x: i32) = delayed.force (delayed.of x)
