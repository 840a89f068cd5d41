"""From an image file of any format to frames of the wanted channels and dtype."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from eagerflow._src.core.dtypes import DType
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.tensor import Array
from eagerflow._src.ops.image import png

JPEG_SIGNATURE = b"\xff\xd8\xff"
ANIMATED = ("GIF", "WEBP")
_SIGNATURES = {"JPEG": JPEG_SIGNATURE, "PNG": png.SIGNATURE, "GIF": b"GIF8", "BMP": b"BM"}
_MOST_PIXELS = 1 << 27


def format_of(data: bytes) -> str:
    for format, signature in _SIGNATURES.items():
        if data.startswith(signature):
            return format
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "WEBP"
    raise InvalidArgumentError(
        f"the string is not a PNG, JPEG, GIF, BMP or WebP image. It starts with {data[:12]!r}."
    )


@contextmanager
def _reporting_damage(format: str) -> Iterator[None]:
    from PIL import Image

    kinds = OSError, SyntaxError, EOFError, ValueError, IndexError, struct.error, Warning
    try:
        yield
    except (*kinds, Image.DecompressionBombError) as error:
        cause = "its header is bad" if type(error) is Image.UnidentifiedImageError else error
        raise InvalidArgumentError(
            f"the {format} image is damaged or too large: {cause}."
        ) from None


def _require_size(size: tuple[int, int], frames: int = 1) -> None:
    if min(size) < 1 or frames * size[0] * size[1] > _MOST_PIXELS:
        raise ValueError(f"{frames} x {size[1]} x {size[0]} is not 1 to {_MOST_PIXELS} pixels")


def _opened(data: bytes, format: str) -> Any:
    from PIL import Image

    image = Image.open(io.BytesIO(data), formats=[format])
    _require_size(image.size)
    return image


def stored_shape(data: bytes) -> tuple[int, int, int]:
    """The height, width and channels that the header states."""
    with _reporting_damage(format := format_of(data)):
        image = _opened(data, format)
    return image.height, image.width, len(image.getbands())


def _jpeg(data: bytes, channels: int, ratio: int, fancy_upscaling: bool) -> Array:
    """Calls the codec itself: `Image.draft` cannot shrink a side that is shorter than `ratio`."""
    from PIL import Image

    header = _opened(data, "JPEG")
    mode = header.mode
    if channels and mode != "CMYK":
        mode = "L" if channels < 3 else "RGB"
    size = -(-header.width // ratio), -(-header.height // ratio)
    image = Image.frombytes(mode, size, data, "jpeg", mode, "", ratio, not fancy_upscaling)
    pixels = np.atleast_3d(np.asarray(image))
    if mode != "CMYK":
        return pixels
    light = (pixels if "adobe" in header.info else ~pixels).astype(np.uint16)  # Adobe inverts inks.
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def _bmp(data: bytes, channels: int) -> Array:
    """Plain bytes are read here, since Pillow hides a pixel's index and its fourth byte."""
    start, header, width, height, bits, compression = struct.unpack_from("<10xIIii2xHI", data)
    if header < 40 or compression or bits not in (8, 32):
        image = _opened(data, "BMP")
        mode = "RGBA" if image.mode == "RGBA" or bits == 32 else "RGB"
        return np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L") else mode)))
    _require_size((width, abs(height)))
    row_bytes = (width * bits + 31) // 32 * 4
    if start + abs(height) * row_bytes > len(data):
        raise ValueError("it is cut short")
    rows = np.frombuffer(data, np.uint8, abs(height) * row_bytes, start).reshape(-1, row_bytes)
    pixels = rows[:: -1 if height > 0 else 1, : width * bits // 8].reshape(len(rows), width, -1)
    if bits == 32:
        return pixels.take([2, 1, 0, 3], axis=-1)
    if not channels or not (palette := data[14 + header : start][:1024]):
        return pixels.copy()
    colours = np.frombuffer(palette.ljust(1024, b"\0"), np.uint8).reshape(256, 4)[:, 2::-1]
    return colours.take(pixels[..., 0], axis=0)


def _seek_each(image: Any, is_whole: bool) -> Iterator[int]:
    count = image.n_frames if is_whole else 1
    for number in range(count):
        image.seek(number)
        _require_size(image.size, count)
        yield number


def _gif(data: bytes, channels: int, is_whole: bool) -> Iterator[Array]:
    """What is transparent, or has not been drawn on yet, is black."""
    image = _opened(data, "GIF")
    is_drawn = np.zeros((image.height, image.width, 1), bool)
    for _ in _seek_each(image, is_whole):
        if is_drawn.shape[1::-1] != image.size:
            raise ValueError("a frame lies outside its canvas")
        left, top, right, bottom = image.dispose_extent
        is_drawn[top:bottom, left:right] = True
        pixels = np.asarray(image.convert("RGBA"))
        pixels = pixels * (is_drawn & (pixels[..., 3:] > 0))
        yield pixels if channels else pixels[..., :3]


def _webp(data: bytes, is_whole: bool) -> Iterator[Array]:
    image = _opened(data, "WEBP")
    is_animation = data[12:16] == b"VP8X" and data[20] & 2
    for _ in _seek_each(image, is_whole):
        yield np.asarray(image.convert("RGBA") if is_animation else image)


def _with_channels(pixels: Array, channels: int) -> Array:
    """Both have 1 to 4 channels: grey or RGB, then alpha if the number is even."""
    count = pixels.shape[-1]
    if channels in (0, count):
        return pixels
    colours = 1 if count < 3 else 3
    if colours == 3 and channels < 3:
        planes = [((pixels[..., :3] @ png.LUMA + 2**14) >> 15).astype(pixels.dtype)]
    else:
        planes = [pixels[..., n % colours] for n in range(1 if channels < 3 else 3)]
    if channels % 2 == 0:
        opaque = np.full(pixels.shape[:-1], np.iinfo(pixels.dtype).max, pixels.dtype)
        planes.append(pixels[..., -1] if count > colours else opaque)
    return np.stack(planes, -1)


def _with_dtype(pixels: Array, dtype: DType) -> Array:
    if dtype.is_floating:
        return pixels * dtype.numpy.type(1 / np.iinfo(pixels.dtype).max)
    return pixels if pixels.dtype == dtype.numpy else pixels.astype(np.uint16) << 8


def frames_of(
    data: bytes,
    channels: int,
    dtype: DType,
    is_whole: bool = False,
    ratio: int = 1,
    fancy_upscaling: bool = True,
) -> list[Array]:
    """Each frame of an animation that `is_whole`, or else one. The last two are for a JPEG."""
    with _reporting_damage(format := format_of(data)):
        if format == "JPEG":
            frames: Any = [_jpeg(data, channels, ratio, fancy_upscaling)]
        elif format == "PNG":
            _require_size((file := png.Png.of(data)).size)
            frames = [file.pixels(channels, is_wide=dtype.size > 1)]
        elif format == "BMP":
            frames = [_bmp(data, channels)]
        else:
            frames = _gif(data, channels, is_whole) if format == "GIF" else _webp(data, is_whole)
        return [_with_dtype(_with_channels(frame, channels), dtype) for frame in frames]
