"""The pixels of a PNG file. Pillow undoes the compression and the filters, and no more.

Its own reader drops the low byte of 16-bit colours, and refuses a file for its metadata.
"""

from __future__ import annotations

import struct
import zlib
from typing import NamedTuple

import numpy as np

from eagerflow._src.core.tensor import Array

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
# By colour type and depth: a mode of Pillow's, and the raw modes that between them keep every bit.
_LAYOUTS = {
    **{(type, bits): ("P", f"P;{bits}") for type in (_GREY, _PALETTE) for bits in (1, 2, 4)},
    **{(type, 8): ("P", "P") for type in (_GREY, _PALETTE)},
    (_GREY_ALPHA, 8): ("LA", "LA"),
    (_RGB, 8): ("RGB", "RGB"),
    (_RGBA, 8): ("RGBA", "RGBA"),
    (_GREY, 16): ("LA", "LA"),
    (_GREY_ALPHA, 16): ("RGBA", "RGBA"),
    (_RGB, 16): ("RGB", "RGB;16B", "RGB;16L"),
    (_RGBA, 16): ("RGBA", "RGBA;16B", "RGBA;16L"),
}
LUMA = np.array([9797, 19234, 3737], np.uint32)  # 0.299, 0.587 and 0.114, times 2 ** 15.
_SRGB_GAMMA = 0.45455


def _chunks(data: bytes) -> dict[bytes, bytes]:
    """The image data, joined, and the sound chunks that come before it."""
    chunks, parts, start, view = dict[bytes, bytes](), [], len(SIGNATURE), memoryview(data)
    while (name := data[start + 4 : start + 8]) != b"IEND" and len(name) == 4:
        end = start + 8 + int.from_bytes(view[start : start + 4])
        is_sound = zlib.crc32(view[start + 4 : end]).to_bytes(4) == data[end : end + 4]
        if name[:1].isupper() and not (is_sound and name in (b"IHDR", b"PLTE", b"IDAT")):
            raise ValueError(f"its {name!r} chunk is cut short, corrupt or unknown")
        if name == b"IDAT":
            parts.append(view[start + 8 : end])
        elif is_sound and not parts:
            chunks.setdefault(name, data[start + 8 : end])
        start = end + 4
    return chunks | {b"IDAT": b"".join(parts)}


class Png(NamedTuple):
    """A file whose header has been read."""

    chunks: dict[bytes, bytes]
    size: tuple[int, int]
    depth: int
    colour_type: int
    interlace: int

    @staticmethod
    def of(data: bytes) -> Png:
        chunks = _chunks(data)
        width, height, depth, type, interlace = struct.unpack(">IIBB2xB", chunks.get(b"IHDR", b""))
        if (type, depth) not in _LAYOUTS or interlace > 1:
            raise ValueError(f"no PNG has colour type {type}, {depth} bits, interlace {interlace}")
        return Png(chunks, (width, height), depth, type, interlace)

    def pixels(self, channels: int, is_wide: bool) -> Array:
        """As uint16 or uint8: grey or RGB as `channels` asks, and any alpha that it may need."""
        pixels = self._samples()
        if self.colour_type == _PALETTE:
            pixels = self._palette().take(pixels[..., 0], axis=0)
        else:
            key = self._transparent_colour(pixels.shape[-1]) if channels in (2, 4) else None
            is_shown = None if key is None else (pixels != key).any(-1, keepdims=True)
            top = np.iinfo(pixels.dtype).max
            pixels = pixels * (top // (2**self.depth - 1)) if self.depth < 8 else pixels
            if is_shown is not None:
                pixels = np.concatenate([pixels, is_shown.astype(pixels.dtype) * top], -1)
        if channels in (1, 2) and pixels.shape[-1] > 2:
            pixels = np.concatenate([self._grey(pixels[..., :3]), pixels[..., 3:]], -1)
        if is_wide == (self.depth == 16):
            return pixels
        return pixels.astype(np.uint16) * 257 if is_wide else (pixels >> 8).astype(np.uint8)

    def _samples(self) -> Array:
        from PIL import Image

        mode, *raw_modes = _LAYOUTS[self.colour_type, self.depth]
        # Where Pillow sees the stream end, it leaves any missing rows black and does not fail.
        stream = self.chunks[b"IDAT"][:-1]
        planes = [
            np.asarray(Image.frombytes(mode, self.size, stream, "zip", raw, self.interlace))
            for raw in raw_modes
        ]
        if self.depth < 16:
            return np.atleast_3d(planes[0])
        return np.stack(planes, -1).reshape(*self.size[::-1], -1).view(">u2").astype(np.uint16)

    def _palette(self) -> Array:
        """All 256 entries. Those that the file leaves out are opaque black."""
        colours, alphas = self.chunks.get(b"PLTE", b""), self.chunks.get(b"tRNS", b"")
        if not colours:
            raise ValueError("it has no palette")
        table = np.frombuffer(colours.ljust(768, b"\0"), np.uint8).reshape(256, 3)
        if not 0 < len(alphas) <= len(colours) // 3:
            return table
        return np.column_stack([table, np.frombuffer(alphas.ljust(256, b"\xff"), np.uint8)])

    def _transparent_colour(self, count: int) -> Array | None:
        key = self.chunks.get(b"tRNS", b"")
        is_valid = self.colour_type in (_GREY, _RGB) and len(key) == 2 * count
        return np.frombuffer(key, ">u2") & (2**self.depth - 1) if is_valid else None

    def _grey(self, rgb: Array) -> Array:
        """Rounded as by libpng, which mixes the light itself if the file states its gamma."""
        stated = int.from_bytes(self.chunks.get(b"gAMA", b"")) / 100_000
        gamma = _SRGB_GAMMA if b"sRGB" in self.chunks else stated or 1
        if abs(gamma - 1) <= 0.05:
            return ((rgb @ LUMA + (self.depth == 16) * 2**14) >> 15).astype(rgb.dtype)[..., None]
        top = np.iinfo(rgb.dtype).max
        to_light, from_light = (
            np.rint(top * np.linspace(0, 1, top + 1) ** power).astype(rgb.dtype)
            for power in (1 / gamma, gamma)
        )
        mixed = from_light[(to_light[rgb] @ LUMA + 2**14) >> 15]
        return np.where((rgb == rgb[..., :1]).all(-1), rgb[..., 0], mixed)[..., None]
