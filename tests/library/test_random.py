"""Random numbers: Philox's published vectors, the distributions, and equal draws everywhere."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import arrkernel

# The known answers for philox4x32 with 10 rounds, from D. E. Shaw Research's Random123.
KNOWN = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


@pytest.mark.emulated
def test_published_vectors(build):
    f = build("counters keys", "unzip4 (map2 random.philox counters keys)")
    counters, keys, expected = (np.array(column).T for column in zip(*KNOWN))
    assert_array_equal(f(tuple(counters), tuple(keys)), expected)


@pytest.mark.types("f64", "f32")
def test_distributions_on_every_back_end(build, t):
    body = f"""random.((uniform k n : []{t}, normal k n : []{t}, exponential k n : []{t},
                        integers k n (-3) 4, categorical k n [0, 1, 0, 3, 0]))"""
    f = build("k n", body)
    *reals, integers, positions = draws = f(7, 20_000)
    for sample, name in zip(reals, ("uniform", "norm", "expon")):
        assert stats.kstest(sample, name).pvalue > 0.01
    assert stats.chisquare(np.bincount(integers + 3, minlength=7)).pvalue > 0.01
    assert (
        set(positions) == {1, 3}
        and stats.binomtest(sum(positions == 1), 20_000, 0.25).pvalue > 0.01
    )
    interpreted = arrkernel.compile(f'import "/stdlib" def f k n = {body}', "interp").f(7, 20)
    for found, expected, exact in zip(draws, interpreted, (True, False, False, True, True)):
        assert_allclose(found[:20], expected, rtol=0, atol=0 if exact else 1e-5)


def test_split_keys_are_independent_and_permutations_even():
    program = arrkernel.compile("""import "/stdlib"
        def firsts n : [n]f64 = map (\\k -> random.uniform_at k 0) (random.split 0 n)
        def own n : [n]f64 = random.uniform 0 n
        def halves n : [n]f16 = random.uniform 0 n
        def wide n = random.integers 0 n i64.lowest i64.highest
        def orders n = map (\\k -> random.permutation k 3) (random.split 1 n)""")
    firsts = program.firsts(5000)
    assert stats.kstest(firsts, "uniform").pvalue > 0.01
    assert stats.pearsonr(firsts, program.own(5000)).pvalue > 0.01
    assert stats.pearsonr(firsts[1:], firsts[:-1]).pvalue > 0.01
    assert program.halves(50_000).max() == 1 - 2**-10
    assert stats.kstest(program.wide(5000) / 2**64 + 0.5, "uniform").pvalue > 0.01
    orders, counts = np.unique(program.orders(6000), axis=0, return_counts=True)
    assert len(orders) == 6 and stats.chisquare(counts).pvalue > 0.01
