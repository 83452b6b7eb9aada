-- | Summaries that can be computed in parallel.

-- | A way to combine summaries. `op` must be associative, with `neutral` as its neutral element.
module type monoid = {
  type t
  val neutral : t
  val op : t -> t -> t
}

-- | Summarises whole arrays, and all their prefixes.
module summaries (m: monoid) = {
  def whole 'a (f: a -> m.t) (xs: []a) : m.t = reduce m.op m.neutral (map f xs)

  def running 'a [n] (f: a -> m.t) (xs: [n]a) : [n]m.t = scan m.op m.neutral (map f xs)
}
