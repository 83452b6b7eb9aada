"""Reads one Python object as a scalar or an array of scalars, or says why it is neither."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrc.ir.types import BOOL, Scalar

_UNUSABLE_KINDS = {
    "c": "complex numbers where real ones are needed; pass `.real` and `.imag` apart",
    "O": "Python objects (dtype object); convert numbers with `.astype(...)`, "
    "and pad ragged rows to one length",
    "U": "text; `.encode()` turns a string into an array of u8",
    "T": "text; convert it to numbers with `.astype(...)`",
    "S": "byte strings; `np.frombuffer(..., 'u1')` reads them as an array of u8",
    "M": "dates (datetime64); `.astype('i8')` turns them into numbers",
    "m": "durations (timedelta64); `.astype('i8')` turns them into numbers",
}


def is_table(value: object) -> bool:
    """Whether `value` is a pandas DataFrame, without importing pandas."""
    return hasattr(type(value), "iterrows")


def as_array(value: Any, what: str) -> NDArray[Any]:
    """`np.asarray`, unless that would lose something. `what` names the value in errors."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    refuse_mask(value, what)
    _refuse_missing(value, what)
    try:
        array = np.asarray(value)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(
            f"{what} is ragged: its rows differ in length; pad them to one length, "
            "or pass one flat array and the rows' lengths"
        ) from None
    if array.dtype == object and array.ndim == 0 and not isinstance(value, int):
        raise TypeError(f"{what} is a Python {type(value).__name__}, not a number or an array")
    return array


def refuse_mask(value: Any, what: str) -> None:
    """`np.asarray` would drop the mask, and use what lies under it."""
    parts = value if isinstance(value, list | tuple) else [value]
    if any(hasattr(kind, "filled") for kind in set(map(type, parts))):
        raise TypeError(
            f"{what} is a masked array, and the language has no masks; "
            "choose a value for the masked elements with `.filled(...)`"
        )


def _refuse_missing(value: Any, what: str) -> None:
    """`np.asarray` would turn pandas' NA into NaN, or into an object."""
    if hasattr(type(value), "isna"):
        columns = [column for _, column in value.items()] if is_table(value) else [value]
        if any(not isinstance(c.dtype, np.dtype) and c.isna().any() for c in columns):
            raise ValueError(f"{what} has missing values (NA); use `.fillna(...)` or `.dropna()`")


def element_type(dtype: np.dtype[Any], what: str) -> Scalar:
    """The language's type for the elements of an array; extended floats become f64."""
    if dtype.kind not in "biuf":
        held = _UNUSABLE_KINDS.get(dtype.kind, f"{dtype}, which is not a number type")
        raise TypeError(f"{what} holds {held}")
    return Scalar.F64 if dtype.itemsize > 8 else Scalar.of(dtype)


def check_conversion(source: Scalar, target: Scalar, what: str) -> None:
    """Refuses the conversions that depend on no value."""
    if (source is BOOL) != (target is BOOL) or (source.is_float and not target.is_float):
        raise TypeError(
            f"{what} must hold {target}, but holds {source}; "
            f"if you mean to convert it, use `.astype('{target.dtype}')`"
        )


def check_rank(shape: tuple[int, ...], element: object, rank: int, what: str) -> None:
    if len(shape) != rank:
        found = f"has shape {shape}" if shape else "is a scalar"
        wanted = f"have {rank} dimension{'s' * (rank > 1)}" if rank else "be a scalar"
        raise TypeError(f"{what} must {wanted} ({'[]' * rank}{element}), but {found}")


def read_leaf(value: Any, element: Scalar, rank: int, what: str) -> Any:
    """A NumPy scalar or a clean array of that type. It is `value`'s own memory if that will do."""
    if type(value) is int and rank == 0 and element is not BOOL:
        return _read_int(value, element, what)
    array = as_array(value, what)
    if isinstance(value, list | tuple) and array.dtype.kind in "fO":
        array = _exact_integers(value, array, element, what)
    if array.dtype != element.dtype:
        array = _converted(array, element, what)
    check_rank(array.shape, element, rank, what)
    return np.require(array, requirements=["C", "A"]) if rank else array[()]


def _read_int(value: int, element: Scalar, what: str) -> Any:
    """A Python integer is read as a literal is, so a float type may round it."""
    largest = int(np.finfo(element.dtype).max) if element.is_float else element.highest
    if not (-largest if element.is_float else element.lowest) <= value <= largest:
        shown = value if value.bit_length() < 256 else f"an integer of {value.bit_length()} bits"
        raise ValueError(f"{what} has the value {shown}, which does not fit in {element}")
    return element.dtype.type(element.wrap(value) if element.is_float else value)


def _exact_integers(value: Any, guess: NDArray[Any], element: Scalar, what: str) -> NDArray[Any]:
    """NumPy reads an empty list, or one with integers past i64, as floats or objects."""
    if guess.size == 0:
        return np.empty(guess.shape, element.dtype)
    if not element.is_integer:
        return guess
    items = np.array(value, object).ravel()
    if not all(isinstance(item, int | np.integer) for item in items):
        return guess
    return np.array([_read_int(int(item), element, what) for item in items]).reshape(guess.shape)


def _converted(array: NDArray[Any], element: Scalar, what: str) -> NDArray[Any]:
    source = element_type(array.dtype, what)
    check_conversion(source, element, what)
    with np.errstate(over="ignore", invalid="ignore"):
        result = array.astype(element.dtype, order="C")
        if source.is_integer and source is not element:
            # Casting back alone would miss a changed sign, and a float rounded up past the range.
            changed = (result != array) | (result.astype(array.dtype) != array)
            if element.is_float:
                changed |= result >= np.float64(int(source.highest) + 1)
            if changed.any():
                raise ValueError(
                    f"{what} has the value {array[changed].flat[0]}, which does not fit in "
                    f"{element}; if you mean to change it, use `.astype('{element.dtype}')`"
                )
    return result
