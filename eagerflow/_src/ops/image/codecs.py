"""The ops that turn PNG, JPEG, GIF, BMP and WebP files into images, and images into files."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from eagerflow._src.core import dtypes, shapes
from eagerflow._src.core.convert import convert, integer_tensor
from eagerflow._src.core.dispatch import apply
from eagerflow._src.core.dtypes import DType, as_dtype
from eagerflow._src.core.errors import InvalidArgumentError, ShapeError, UnimplementedError
from eagerflow._src.core.op import Kind, Op, Spec, Typed, require_dtype
from eagerflow._src.core.tensor import Array, Tensor, TensorLike
from eagerflow._src.ops.image.colours import convert_image_dtype
from eagerflow._src.ops.image.pixels import (
    ANIMATED,
    JPEG_SIGNATURE,
    format_of,
    frames_of,
    stored_shape,
)

_DECODED_DTYPES = {dtypes.uint8, dtypes.uint16, dtypes.float32, dtypes.float64}


def _frames(
    xp: Any,
    contents: Array,
    *,
    channels: int,
    dtype: DType,
    ratio: int,
    animation: str,
    fancy_upscaling: bool = True,
) -> Array:
    data = contents.item()
    is_whole = animation == "always" or (animation == "if any" and format_of(data) in ANIMATED)
    frames = frames_of(data, channels, dtype, is_whole, ratio, fancy_upscaling)
    return np.stack(frames) if is_whole else frames[0]


def _infer_decode(
    data: Typed, *, channels: int, dtype: DType, ratio: int, animation: str, **options: Any
) -> Spec:
    shapes.merge(data.dims, ())
    require_dtype(_DECODED_DTYPES, Spec((), dtype))
    if channels not in range(5) or ratio not in (1, 2, 4, 8):
        raise ShapeError(f"channels is 0 to 4 and ratio 1, 2, 4 or 8; got {channels} and {ratio}.")
    frame = (None, None, channels or None)
    return Spec({"never": frame, "always": (None, *frame)}.get(animation), dtype)


DECODE_IMAGE = Op(
    "DecodeImage",
    impl=_frames,
    infer=_infer_decode,
    attributes={
        "channels": Kind.INTS,
        "dtype": Kind.DTYPE,
        "ratio": Kind.INTS,
        "animation": Kind.TEXT,
        "fancy_upscaling": Kind.FLAG,
    },
)


def _decode(
    contents: TensorLike,
    channels: int | None,
    name: str | None,
    dtype: Any = dtypes.uint8,
    ratio: int = 1,
    animation: str = "never",
    **options: Any,
) -> Tensor:
    options |= {"channels": int(channels or 0), "ratio": int(ratio), "animation": animation}
    data, dtype = convert(contents, dtypes.string), as_dtype(dtype)
    if dtype in _DECODED_DTYPES:
        return apply(DECODE_IMAGE, data, name=name, dtype=dtype, **options)
    nearest = dtypes.float32 if dtype.is_floating else dtypes.uint16
    return convert_image_dtype(
        apply(DECODE_IMAGE, data, dtype=nearest, **options), dtype, name=name
    )


def decode_image(
    contents: TensorLike,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """An image as `[height, width, channels]`; a GIF or a WebP has a leading axis of frames."""
    return _decode(contents, channels, name, dtype, 1, "if any" if expand_animations else "never")


def decode_png(
    contents: TensorLike, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """A PNG, or another still image, as `[height, width, channels]`. 0 keeps its own channels."""
    return _decode(contents, channels, name, dtype)


def decode_jpeg(
    contents: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """A JPEG, or another still image, as `[height, width, channels]`, `ratio` times smaller.

    `dct_method` is a hint: the transform is the accurate one, unless `fancy_upscaling` is off.
    """
    if try_recover_truncated or acceptable_fraction != 1:
        raise NotImplementedError("a truncated JPEG cannot be recovered; use ignore_errors()")
    return _decode(contents, channels, name, ratio=ratio, fancy_upscaling=bool(fancy_upscaling))


def decode_and_crop_jpeg(
    contents: TensorLike, crop_window: TensorLike, channels: int = 0, ratio: int = 1, **options: Any
) -> Tensor:
    """The part `[top, left, height, width]` of what `decode_jpeg` gives."""
    window = convert(crop_window, dtypes.int32)
    return apply(CROP_WINDOW, decode_jpeg(contents, channels, ratio, **options), window)


def _crop(xp: Any, image: Array, window: Array) -> Array:
    top, left, height, width = window.tolist()
    part = image[top : top + height, left : left + width]
    if min(top, left, height - 1, width - 1) < 0 or part.shape[:2] != (height, width):
        raise ShapeError(f"the window {window.tolist()} is not inside {list(image.shape[:2])}.")
    return part


CROP_WINDOW = Op(
    "CropDecodedImage",
    impl=_crop,
    infer=lambda image, window: Spec((None, None, image.dims[2]), image.dtype),
)


def decode_gif(contents: TensorLike, name: str | None = None) -> Tensor:
    """A GIF, or another image, as `[frames, height, width, 3]`."""
    return _decode(contents, 3, name, animation="always")


def decode_bmp(contents: TensorLike, channels: int = 0, name: str | None = None) -> Tensor:
    """A BMP, or another still image, as `[height, width, channels]`."""
    return _decode(contents, channels, name)


def decode_webp(
    contents: TensorLike, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """A WebP, or another image, as `[frames, height, width, channels]`."""
    return _decode(contents, channels, name, dtype, animation="always")


IMAGE_SHAPE = Op(
    "ExtractJpegShape",
    impl=lambda xp, data, *, dtype: np.array(stored_shape(data.item()), dtype.numpy),
    infer=lambda data, *, dtype: Spec((3,), dtype),
    attributes={"dtype": Kind.DTYPE},
)
IS_JPEG = Op(
    "IsJpeg",
    impl=lambda xp, data: xp.asarray(data.item().startswith(JPEG_SIGNATURE)),
    infer=lambda data: Spec(shapes.merge(data.dims, ()), dtypes.bool_),
)


def extract_jpeg_shape(
    contents: TensorLike, output_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """`[height, width, channels]`, from the header alone."""
    data = convert(contents, dtypes.string)
    return apply(IMAGE_SHAPE, data, name=name, dtype=as_dtype(output_type))


def is_jpeg(contents: TensorLike, name: str | None = None) -> Tensor:
    """Whether the string starts as a JPEG does."""
    return apply(IS_JPEG, convert(contents, dtypes.string), name=name)


def _encode(xp: Any, images: Array, *, format: str, options: Any) -> Array:
    from PIL import Image

    if images.dtype == np.uint16 and images.shape[-1] > 1:
        raise UnimplementedError("only grey images can be written with 16 bits.")
    encoded = np.empty(images.shape[:-3], object)
    for index in np.ndindex(encoded.shape):
        pixels, file = images[index], io.BytesIO()
        image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        image.save(file, format, **dict(options))
        encoded[index] = file.getvalue()
    return encoded


def _infer_encode(images: Typed, *, format: str, options: Any) -> Spec:
    is_png, dims = format == "PNG", images.dims
    require_dtype({dtypes.uint8, dtypes.uint16} if is_png else {dtypes.uint8}, images)
    allowed = (1, 2, 3, 4) if is_png else (1, 3)
    if dims is not None and (len(dims) < 3 or dims[-1] not in (None, *allowed) or 0 in dims[-3:]):
        raise ShapeError(f"expected [height, width, one of {allowed}], got {shapes.show(dims)}.")
    return Spec(None if dims is None else dims[:-3], dtypes.string)


ENCODE_IMAGE = Op(
    "EncodeImage",
    impl=_encode,
    infer=_infer_encode,
    attributes={"format": Kind.TEXT, "options": Kind.OTHER},
)


def encode_png(image: TensorLike, compression: int = -1, name: str | None = None) -> Tensor:
    """A PNG for each `[height, width, channels]` image. `compression` is zlib's level."""
    pixels, options = convert(image, None, dtypes.uint8), (("compress_level", int(compression)),)
    return apply(ENCODE_IMAGE, pixels, name=name, format="PNG", options=options)


def encode_jpeg(
    image: TensorLike,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """A JPEG of a `[height, width, 1 or 3]` image. `format` may be "grayscale" or "rgb"."""
    pixels = convert(image, None, dtypes.uint8)
    if format not in ("", "grayscale", "rgb") or density_unit not in ("in", "cm"):
        raise ValueError(f"unknown format {format!r} or density_unit {density_unit!r}")
    if not 0 <= quality <= 100:
        raise ShapeError(f"quality must be 0 to 100, got {quality}.")
    if format:
        pixels.set_shape([None, None, 3 if format == "rgb" else 1])
    per_inch = 2.54 if density_unit == "cm" else 1
    options = {
        "quality": int(quality),
        "progressive": progressive,
        "optimize": optimize_size,
        "subsampling": "4:2:0" if chroma_downsampling else "4:4:4",
        "dpi": (x_density * per_inch, y_density * per_inch),
        "xmp": xmp_metadata.encode(),
    }
    return apply(ENCODE_IMAGE, pixels, name=name, format="JPEG", options=tuple(options.items()))


def _recompress(xp: Any, image: Array, quality: Array) -> Array:
    if not 0 <= quality <= 100:
        raise InvalidArgumentError(f"quality must be 0 to 100, got {quality}.")
    options = ("quality", int(quality)), ("subsampling", "4:2:0")
    data = _encode(xp, image, format="JPEG", options=options).item()
    return frames_of(data, 0, dtypes.uint8)[0]


def _infer_recompress(image: Typed, quality: Typed) -> Spec:
    shapes.merge(_infer_encode(image, format="JPEG", options=()).dims, ())
    shapes.merge(quality.dims, ())
    return Spec(image.dims, image.dtype)


RECOMPRESS = Op("AdjustJpegQuality", impl=_recompress, infer=_infer_recompress)


def adjust_jpeg_quality(
    image: TensorLike, jpeg_quality: TensorLike, dct_method: str = "", name: str | None = None
) -> Tensor:
    """The image after a trip through JPEG. `dct_method` is a performance hint, and is ignored."""
    x = convert(image)
    pixels = convert_image_dtype(x, dtypes.uint8, saturate=True)
    result = apply(RECOMPRESS, pixels, integer_tensor(jpeg_quality), name=name)
    return convert_image_dtype(result, x.dtype, saturate=True)
