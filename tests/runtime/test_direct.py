"""The fast path for small calls steps aside if objects are not as it assumes."""

import numpy as np
import pytest

import arrkernel
from arrc.runtime import direct, object_layout


def test_the_assumptions_hold_here():
    assert object_layout.AS_ASSUMED


@pytest.mark.parametrize(
    "name, value",
    [
        ("_ABI_VERSION", 0x03000000),
        ("PAYLOAD", object_layout.PAYLOAD + 1),
        ("TYPE", object_layout.TYPE - 1),
        ("SHAPE", object_layout.SHAPE + 1),
    ],
)
def test_another_layout_is_noticed(monkeypatch, name, value):
    monkeypatch.setattr(object_layout, name, value)
    assert not object_layout.is_as_assumed()


def test_calls_work_without_it(monkeypatch):
    monkeypatch.setattr(object_layout, "AS_ASSUMED", False)
    monkeypatch.delattr(object_layout, "_word")
    monkeypatch.delattr(direct, "_load")
    f = arrkernel.compile("entry f (k: i8) (xs: []i8) = (map (* k) xs, k + 1)", "cpu").f
    products, successor = f(3, np.array([1, 2], "i1"))
    assert (products.tolist(), successor) == ([3, 6], 4)
