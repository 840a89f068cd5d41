"""Image files in the forms that Pillow does not write."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
PNG_DEPTHS = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}
# Adam7: the first row and column of each pass, and the steps between them.
PASSES = [
    *[(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)],
    *[(2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)],
]


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def _filtered(samples, depth):
    """Each row less the one above it."""
    bits = samples[..., None] >> np.arange(depth)[::-1] & 1
    rows = np.packbits(bits.reshape(len(samples), -1).astype("u1"), axis=1)
    return b"".join(b"\2" + row.tobytes() for row in np.diff(rows, axis=0, prepend=np.uint8(0)))


def png(samples, colour_type, depth=8, extra=b"", interlaced=False):
    height, width, _ = samples.shape
    parts = [samples[y::dy, x::dx] for y, x, dy, dx in PASSES] if interlaced else [samples]
    data = zlib.compress(b"".join(_filtered(part, depth) for part in parts if part.size))
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    body = chunk(b"IDAT", data[:9]) + chunk(b"IDAT", data[9:]) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + extra + body


def bmp(samples, palette=b"", top_down=False):
    """Of one byte for each of the samples, in the file's own order of channels."""
    height, width, count = samples.shape
    rows = [row.tobytes() + bytes(-row.size % 4) for row in samples.astype("u1")]
    data, start = b"".join(rows if top_down else rows[::-1]), 54 + len(palette)
    sizes = width, -height if top_down else height, 1, 8 * count, 0, len(data)
    header = struct.pack(
        "<I4xIIiiHHII8xI4x", start + len(data), start, 40, *sizes, len(palette) // 4
    )
    return b"BM" + header + palette + data


def gif(size, palette, frames):
    """A frame is its left, top, rows of indices, transparent index or None, and disposal."""
    data = b"GIF89a" + struct.pack("<HHBBB", *size, 0xF6, 0, 0) + bytes(palette).ljust(384, b"\0")
    for left, top, indices, transparent, disposal in frames:
        height, width = np.shape(indices)
        flags = disposal << 2 | (transparent is not None)
        data += struct.pack("<3sBHBx", b"\x21\xf9\4", flags, 1, transparent or 0)
        data += struct.pack("<c4HxB", b",", left, top, width, height, 7)
        # Clearing the table before each pixel keeps every code one byte long.
        data += b"".join(bytes([2, 128, index]) for index in np.ravel(indices)) + b"\1\x81\0"
    return data + b";"


def saved(frames, format, mode=None, **options):
    """As Pillow writes one array, or a list of them."""
    first, *others = [
        Image.frombytes(mode, x.shape[1::-1], x.tobytes()) if mode else Image.fromarray(x)
        for x in (frames if isinstance(frames, list) else [frames])
    ]
    more = {"save_all": True, "append_images": others} if others else {}
    first.save(file := io.BytesIO(), format, **more, **options)
    return file.getvalue()
