-- | Complex numbers. The type is `complex f32` or `complex f64`. Literals, `+`, `-`, `*`, `/` and
-- `==` work on it, and Python sees it as `complex64` or `complex128`.

-- | NumPy's name for `complex f32`.
type complex64 = complex f32

-- | NumPy's name for `complex f64`.
type complex128 = complex f64

-- | The real part.
--
-- >>> real (complex.make 3 4)
-- 3.0
def real 'part (z: complex part) : part = num.cast z

-- | The imaginary part.
--
-- >>> imag (complex.make 3 4)
-- 4.0
def imag 'part (z: complex part) : part = num.imag z

-- | The conjugate. A real number is its own.
--
-- >>> conj (complex.make 3 4)
-- 3-4j
def conj 'number (z: number) : number = num.conj z

-- | The angle from the positive real axis, from `-pi` to `pi`.
--
-- >>> angle complex.i
-- 1.5708
def angle 'part (z: complex part) : part = num.atan2 (imag z) (real z)

-- | Makes complex numbers, and has their elementary functions.
module complex = {
  -- | The number with this real and this imaginary part.
  --
  -- >>> complex.make 1 2 * complex.make 3 4 + 1
  -- -4+10j
  def make 'part (re: part) (im: part) : complex part = num.from_parts re im

  -- | The imaginary unit.
  --
  -- >>> complex.i * complex.i
  -- -1+0j
  def i 'part : complex part = make 0 1

  -- | The number with this magnitude and this angle.
  --
  -- >>> complex.polar 2 (f64.pi / 2)
  -- 2j
  def polar 'part (r: part) (phi: part) : complex part = make (r * num.cos phi) (r * num.sin phi)

  -- | Multiplies by a real number.
  --
  -- >>> complex.scale 0.5 (complex.make 2 4)
  -- 1+2j
  def scale 'part (x: part) (z: complex part) : complex part = make (x * real z) (x * imag z)

  -- | The magnitude.
  --
  -- >>> complex.abs (complex.make 3 4)
  -- 5.0
  def abs 'part (z: complex part) : part = num.magnitude z

  -- | The square of the magnitude, which is quicker to compute.
  --
  -- >>> complex.abs2 (complex.make 3 4)
  -- 25.0
  def abs2 'part (z: complex part) : part = real z * real z + imag z * imag z

  -- | The exponential.
  --
  -- >>> complex.exp (complex.make 0 f64.pi)
  -- -1+0j
  def exp 'part (z: complex part) : complex part = polar (num.exp (real z)) (imag z)

  -- | The principal logarithm.
  --
  -- >>> complex.log (-1)
  -- 3.1416j
  def log 'part (z: complex part) : complex part = make (num.log (abs z)) (angle z)

  -- | The square root whose real part is not negative.
  --
  -- >>> complex.sqrt (-4)
  -- 2j
  def sqrt 'part (z: complex part) : complex part =
    let (x, y) = (real z, imag z)
    let large = num.sqrt (num.copysign x 1 / 2 + abs z / 2)
    in if large == 0 then make 0 y
       else if num.copysign 1 x > 0 then make large (y / (2 * large))
       else make (num.abs (y / (2 * large))) (num.copysign large y)

  -- | The principal value of `z` to the power `w`.
  --
  -- >>> complex.pow complex.i 2
  -- -1+0j
  def pow 'part (z: complex part) (w: complex part) : complex part =
    if z == 0 && w == 0 then 1
    else if z == 0 && real w > 0 then (if w == 1 then z else 0) -- `z` keeps the slope
    else exp (w * log z)

  -- | Adds all elements.
  --
  -- >>> complex.sum [complex.i, 2, complex.i]
  -- 2+2j
  def sum [n] 'part (zs: [n](complex part)) : complex part = total zs
}
