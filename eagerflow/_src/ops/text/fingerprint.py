"""FarmHash's 64-bit fingerprint, which TensorFlow's hash buckets are defined by."""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterator

_MASK = (1 << 64) - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_Pair = tuple[int, int]


def _rotated(value: int, places: int) -> int:
    value &= _MASK
    return (value >> places | value << 64 - places) & _MASK


def _folded(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47


def _mixed(u: int, v: int, factor: int) -> int:
    return _folded((v ^ _folded((u ^ v) * factor)) * factor) * factor & _MASK


def _short(text: bytes, factor: int) -> int:
    length = len(text)
    if length >= 8:
        a, b = int.from_bytes(text[:8], "little") + _K2, int.from_bytes(text[-8:], "little")
        return _mixed(_rotated(b, 37) * factor + a, (_rotated(a, 25) + b) * factor, factor)
    if length >= 4:
        first, last = struct.unpack("<2I", text[:4] + text[-4:])
        return _mixed(length + (first << 3), last, factor)
    if not length:
        return _K2
    y, z = text[0] + (text[length >> 1] << 8), length + (text[-1] << 2)
    return _folded(y * _K2 ^ z * _K0) * _K2 & _MASK


def _medium(text: bytes, factor: int) -> int:
    first, b, last_but_one, last = struct.unpack("<4Q", text[:16] + text[-16:])
    a, c = first * (_K1 if len(text) <= 32 else _K2), last * factor
    y = _rotated(a + b, 43) + _rotated(c, 30) + last_but_one * _K2
    z = _mixed(y, a + _rotated(b + _K2, 18) + c, factor)
    if len(text) <= 32:
        return z
    e, f, g, h = struct.unpack("<4Q", text[16:32] + text[-32:-16])
    e, g, h = e * factor, (y + g) * factor, (z + h) * factor
    return _mixed(_rotated(e + f, 43) + _rotated(g, 30) + h, e + _rotated(f + a, 18) + g, factor)


def _stirred(words: tuple[int, ...], a: int, b: int) -> _Pair:
    a += words[0]
    total = a + words[1] + words[2]
    b = _rotated(b + a + words[3], 21) + _rotated(total, 44)
    return total + words[3] & _MASK, b + a & _MASK


def _long(text: bytes) -> int:
    y = 81 * _K1 + 113
    x, z = 81 * _K2 + int.from_bytes(text[:8], "little"), _folded(y * _K2 + 113) * _K2
    v = w = (0, 0)

    def absorb(block: bytes, factor: int, weight: int) -> None:
        nonlocal x, y, z, v, w
        words = struct.unpack("<8Q", block)
        x = _rotated(x + y + v[0] + words[1], 37) * factor ^ w[1] * weight
        y = _rotated(y + v[1] + words[6], 42) * factor + v[0] * weight + words[5]
        z = _rotated(z + w[0], 33) * factor
        v = _stirred(words[:4], v[1] * factor, x + w[0])
        w = _stirred(words[4:], z + w[1], y + words[2])
        x, z = z, x

    for start in range(0, (len(text) - 1) // 64 * 64, 64):
        absorb(text[start : start + 64], _K1, 1)
    factor = _K1 + ((z & 0xFF) << 1)
    low = w[0] + (len(text) - 1) % 64
    v, w = (v[0] + low, v[1]), (v[0] + 2 * low, w[1])
    absorb(text[-64:], factor, 9)
    left = _mixed(v[0], w[0], factor) + _folded(y) * _K0 + z
    return _mixed(left, _mixed(v[1], w[1], factor) + x, factor)


def fingerprint64(text: bytes) -> int:
    return _long(text) if len(text) > 64 else _of_word(text)


def fingerprints64(texts: list[bytes]) -> Iterator[int]:
    """With no Python call for a word that has been seen."""
    return map(fingerprint64 if max(map(len, texts), default=0) > 64 else _of_word, texts)


@functools.lru_cache(1 << 16)  # Words and categories recur.
def _of_word(text: bytes) -> int:
    return (_short if len(text) <= 16 else _medium)(text, _K2 + 2 * len(text))
