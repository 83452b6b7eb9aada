import mmap

import numpy as np

import arrkernel


def test_code_links_in_a_crowded_address_space():
    """As beside CUDA's reservations: the free pages are gigabytes apart."""
    reserved = []
    for k in range(8):
        pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(400)]
        reserved += [pages, mmap.mmap(-1, 1 << 32, prot=0, flags=mmap.MAP_PRIVATE)]
        pages.pop(200).close()
        source = f"def main (xs: []f32) = scan (+) 0 (map (\\x -> f32.exp x * f32.cos x + {k}) xs)"
        assert arrkernel.compile(source, backend="cpu").main(np.zeros(2)).tolist()[1] == 2 * k + 2
