"""Random numbers as a function of a key and a counter, so that no thread holds a state."""

import hashlib
import struct

import numpy as np

from skensemble._runtime.jit import Array, S, U, inline, kernel


@inline
def mix(key: int, counter: int) -> int:
    """Return 64 random bits: output number `counter` of SplitMix64, seeded with `key`."""
    bits = U(key) + (U(counter) + U(1)) * U(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> U(30))) * U(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> U(27))) * U(0x94D049BB133111EB)
    return bits ^ (bits >> U(31))


@inline
def below(key: int, counter: int, limit: int) -> int:
    """Draw a whole number from ``range(limit)``, for a limit under 2**32."""
    return S(((mix(key, counter) >> U(32)) * U(limit)) >> U(32))


@inline
def uniform(key: int, counter: int) -> float:
    """Draw a number from [0, 1)."""
    return (mix(key, counter) >> U(11)) * 2.0**-53


@inline
def draw_next(items: Array, position: int, size: int, key: int) -> None:
    """Move a random one of ``items[position:size]`` to `position`: a Fisher-Yates step."""
    pick = position + below(key, position, size - position)
    items[position], items[pick] = items[pick], items[position]


@kernel
def choose(key: int, count: int, chosen: Array) -> None:
    """Flag exactly `count` elements of `chosen`, every such set being equally likely."""
    for i in range(chosen.size):
        take = below(key, i, chosen.size - i) < count
        chosen[i] = take
        count -= take


def hash_each(words: Array, key: int) -> Array:
    """Return 64 random bits for each 64-bit word."""
    hashes = np.empty(words.size, np.uint64)
    _hash_each(words, key, hashes)
    return hashes


@kernel
def _hash_each(words: Array, key: int, hashes: Array) -> None:
    for i in range(words.size):
        hashes[i] = mix(mix(key, 0) ^ words[i], 0)


def derive(seed: int, *path: int) -> int:
    """Return the key of one use of a seed, such as one round's rows. It fits a signed word."""
    digest = hashlib.blake2b(struct.pack(f"<{len(path) + 1}q", seed, *path), digest_size=8)
    return int.from_bytes(digest.digest()) >> 1
