import pickle

import pytest

import arrkernel


def load(folder, tuning):
    (folder / "lib.fut").write_text("def block = #[param(block)] 8i64")
    (folder / "p.fut").write_text('import "lib"\ndef main (n: i64) = (#[param(n)] n, block)')
    if tuning is not None:
        (folder / "p.fut.tuning").write_bytes(tuning)
    return arrkernel.load(folder / "p.fut", backend="interp")


@pytest.mark.parametrize(
    ("tuning", "expected"),
    [
        (None, (1, 8)),
        (b"n=5\nmain.other=2", (5, 8)),
        (b"\xef\xbb\xbfblock = 4\r\n\r\nn=3\r\nn=0\r\n", (1, 4)),
    ],
)
def test_a_tuning_file_sets_parameters(tmp_path, tuning, expected):
    program = load(tmp_path, tuning)
    assert program.main(1) == pickle.loads(pickle.dumps(program)).main(1) == expected


def test_a_malformed_line_is_located(tmp_path):
    with pytest.raises(arrkernel.CompileError, match=r"p\.fut\.tuning:2:1: expected `NAME=VALUE`"):
        load(tmp_path, b"n=1\nblock=-1")
