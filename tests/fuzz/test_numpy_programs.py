"""A short run of the NumPy fuzzer, and proof that it can find a mistake about aliasing."""

import pytest

from arrc.tracing.views import Base
from fuzz.numpy_programs import check


@pytest.mark.parametrize(("backend", "count"), [("interp", 15), ("cpu", 4), ("cuda-emu", 2)])
def test_jit_agrees_with_numpy(backend, count):
    outcomes = [check(seed, backend) for seed in range(count)]
    assert outcomes.count("same") >= count / 2


def test_a_forgotten_alias_is_found(monkeypatch):
    monkeypatch.setattr(Base, "alias", lambda *_: None)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        for seed in range(100):
            check(seed)
