import numpy as np
import pytest

from arrc.values.syntax import read_values, write_value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1", np.int32(1)),
        ("-1_000i64", np.int64(-1000)),
        ("0xffu8", np.uint8(255)),
        ("0xf32", np.int32(0xF32)),
        ("0b101i8", np.int8(5)),
        ("2f32", np.float32(2)),
        ("1e3", np.float64(1000)),
        ("0x1.8p1f32", np.float32(3)),
        ("-f16.inf", np.float16(-np.inf)),
        ("f64.nan", np.float64(np.nan)),
        ("true", np.True_),
        ("[1u8, 2, 3,]", np.array([1, 2, 3], "u1")),
        ("[[1.5f32, 2], -- a row\r\n [3, 4]]", np.array([[1.5, 2], [3, 4]], "f4")),
        ("empty([0][3]bool)", np.empty((0, 3), bool)),
        ('"é\\n"', np.array([0xC3, 0xA9, 10], "u1")),
        ("\ufeff7", np.int32(7)),
    ],
)
def test_a_value_is_read_and_survives_writing(text, expected):
    (value,) = read_values(text.encode())
    np.testing.assert_array_equal(value, expected, strict=True)
    (again,) = read_values(write_value(value).encode())
    np.testing.assert_array_equal(again, expected, strict=True)


def test_binary_and_textual_values_mix():
    binary = b"b\x02\x01 i16" + (2).to_bytes(8, "little") + np.array([7, -1], "<i2").tobytes()
    first, middle, last = read_values(b"1 " + binary + b"\nfalse")
    assert (first, middle.tolist(), middle.dtype, last) == (1, [7, -1], np.int16, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"[[1], [2, 3]]", "differ in length"),
        (b"[1, 2.5]", "cannot have type i32"),
        (b"[1i8, 2i16]", "cannot have type i8"),
        (b"3000000000", "does not fit in i32"),
        (b"[]", "empty"),
        (b"empty([2]i32)", "size of 0"),
        (b"[1 2]", "expected `,`"),
        (b"[1,", "ends inside"),
        (b"1\n\nbanana", "line 3.*banana"),
        (b"[" * 5000, "dimensions"),
        (b"b\x02\x01 i16" + b"\xff" * 8, "cut short"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        read_values(text)
