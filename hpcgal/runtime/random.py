"""Random numbers that belong to a particle or a star, not to the rank that holds it."""

import zlib

import numpy as np


def uniform(seed: int, purpose: str, items: range, each: int = 1) -> np.ndarray:
    """`(each, len(items))` numbers in (0, 1). An item's numbers depend only on seed, purpose and its index."""
    bits = np.random.PCG64([seed, zlib.crc32(purpose.encode())])
    bits.advance(items.start * each)
    draws = np.random.Generator(bits).random((len(items), each))
    return np.maximum(draws, 2.0**-54).T
