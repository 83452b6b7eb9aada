-- | Means and variances in one pass, by merging the moments of parts.

import "monoid"

module statistics (r: real) = {
  local module moments = {
    type t = {count: r.t, mean: r.t, squares: r.t}

    def neutral : t = {count = r.i32 0, mean = r.i32 0, squares = r.i32 0}

    def op (a: t) (b: t) : t =
      let count = r.(a.count + b.count)
      let share = r.(b.count / max count (i32 1))
      let gap = r.(b.mean - a.mean)
      in { count
         , mean = r.(a.mean + gap * share)
         , squares = r.(a.squares + b.squares + gap * gap * a.count * share)
         }
  }

  local module summary = summaries moments

  local def single (x: r.t) : moments.t = {count = r.i32 1, mean = x, squares = r.i32 0}

  -- | The mean and the population variance.
  def describe (xs: []r.t) : {mean: r.t, variance: r.t} =
    let {count, mean, squares} = summary.whole single xs
    in {mean, variance = r.(squares / count)}

  -- | The mean of each prefix.
  def running_mean [n] (xs: [n]r.t) : [n]r.t = map (.mean) (summary.running single xs)
}
