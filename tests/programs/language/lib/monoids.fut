module type monoid = {
  type t
  val neutral : t
  val join : t -> t -> t
}

module folding (M: monoid) = {
  def total = reduce M.join M.neutral
  def power (x: M.t) (n: i64) = total (replicate n x)
}
