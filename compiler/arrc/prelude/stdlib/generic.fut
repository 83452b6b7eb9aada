-- Operations on a number of any type. `stage/generic.py` implements them, and only the library
-- sees them.
--
-- In the library, the name of a type parameter constrains it as a type class would: see `CLASSES`
-- in `check/types/nodes.py`. A second one of a class is written `'number2`.
module num : {
  -- | Converts. To a real type, it takes the real part.
  val cast 'number 'number2 : number2 -> number
  -- | From a real and an imaginary part. A real type ignores the second.
  val from_parts 'number 'real : real -> real -> number
  val imag 'real 'number : number -> real
  val conj 'number : number -> number
  val magnitude 'float 'number : number -> float
  -- | The gap between 1 and the next number of the argument's type.
  val precision 'inexact : inexact -> f64

  -- As in the numeric modules
  val lowest 'scalar : scalar
  val highest 'scalar : scalar
  val nan 'float : float
  val abs 'real : real -> real
  val copysign 'float : float -> float -> float
  val hypot 'float : float -> float -> float
  val atan2 'float : float -> float -> float
  val sqrt 'float : float -> float
  val exp 'float : float -> float
  val log 'float : float -> float
  val sin 'float : float -> float
  val cos 'float : float -> float
}

-- Implemented by `stage/derivatives.py`.
module rules : {
  -- | `with_vjp`, with a rule for forward mode too: `forward y x'` is the tangent of the result `y`.
  val with_rules 'a 'b : (f: a -> b) -> (forward: b -> a -> b) -> (reverse: b -> b -> a) -> (x: a) -> b
}
