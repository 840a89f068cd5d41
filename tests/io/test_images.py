"""Every form of image file gives the pixels, channels and frames that TensorFlow gives."""

import struct
import zlib

import numpy as np
import pytest

import eagerflow as tf
from tests.io.image_files import PNG_CHANNELS, PNG_DEPTHS, bmp, chunk, gif, png, saved
from tests.io.test_records import damaged

Y, X = np.mgrid[:21, :35]
RGBA = np.stack([X * 5, Y * 6, X + Y, 255 - X], -1).astype("u1")
RGB = RGBA[..., :3].copy()
PALETTE = np.random.default_rng(0).integers(1, 256, (256, 3), "u1")
PNG_FORMS = [
    (type, depth, is_keyed)
    for type, depths in PNG_DEPTHS.items()
    for depth in depths
    for is_keyed in (False, True)[: 2 if type < 4 else 1]
]


def assert_equal(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def assert_close(tensor, expected, tolerance):
    assert tensor.shape == expected.shape
    assert np.abs(tensor.numpy() - expected.astype(float)).max() <= tolerance


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(("type", "depth", "is_keyed"), PNG_FORMS)
def test_each_form_of_png_in_each_number_of_channels_and_dtype(type, depth, is_keyed, interlaced):
    samples = np.random.default_rng(1).integers(2**depth, size=(5, 11, PNG_CHANNELS[type]))
    colour, alpha = samples[..., : 3 if type & 2 else 1] / (2**depth - 1), np.ones((5, 11, 1))
    extra, own = b"", PNG_CHANNELS[type]
    if type == 3:
        colour, own = PALETTE[samples[..., 0]] / 255, 3 + is_keyed
        extra = chunk(b"PLTE", PALETTE[: 2**depth].tobytes()) + chunk(b"tRNS", b"\x33") * is_keyed
        alpha[(samples == 0) & is_keyed] = 0.2
    elif is_keyed:
        extra = chunk(b"tRNS", samples[0, 0].astype(">u2").tobytes())
        alpha[(samples == samples[0, 0]).all(-1)] = 0
    elif type >= 4:
        alpha = samples[..., -1:] / (2**depth - 1)
    rgb = np.broadcast_to(colour, (5, 11, 3))
    grey = rgb @ [[0.299], [0.587], [0.114]]
    expected = {1: grey, 2: np.dstack([grey, alpha]), 3: rgb, 4: np.dstack([rgb, alpha])}
    file = png(samples, type, depth, extra, interlaced)
    for channels in range(5):
        wanted = expected[channels or own]
        mixing = (1e-4 if depth == 16 else 1.01 / 255) if type & 2 and channels in (1, 2) else 1e-6
        assert_close(tf.io.decode_image(file, channels, tf.float32), wanted, mixing)
        assert_close(tf.io.decode_png(file, channels, tf.uint16), wanted * 65535, mixing * 65535)
        assert_close(tf.io.decode_png(file, channels), wanted * 255, mixing * 255 + (depth == 16))


@pytest.mark.parametrize(
    ("extra", "tensorflows"),
    [
        (b"", [76, 149, 29, 90]),
        (chunk(b"sRGB", b"\0"), [147, 200, 95, 90]),
        (chunk(b"gAMA", struct.pack(">I", 45455)), [147, 200, 95, 90]),
    ],
)
def test_a_png_turns_grey_by_its_gamma(extra, tensorflows):
    colours = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255], [90, 90, 90]]])
    assert tf.io.decode_png(png(colours, 2, 8, extra), 1).numpy().ravel().tolist() == tensorflows


@pytest.mark.parametrize(
    "extra",
    [
        chunk(b"zTXt", b"k\0\0" + zlib.compress(bytes(2_000_000))),
        chunk(b"tRNS", bytes(6))[:-4] + bytes(4),
        chunk(b"tRNS", bytes(2)),
        chunk(b"iCCP", b"no profile"),
    ],
    ids=["long text", "bad checksum", "short key", "bad profile"],
)
def test_metadata_cannot_spoil_a_png(extra):
    assert_equal(tf.io.decode_png(png(RGB, 2, 8, extra), 4), np.insert(RGB, 3, 255, -1))


@pytest.mark.parametrize("rows", [1, 2, 129, 130, 4000])
def test_a_png_has_as_many_rows_as_its_header_says(rows):
    file = png(np.zeros((rows, 1, 1), int), 0)
    assert_equal(tf.io.decode_png(file), np.zeros((rows, 1, 1), "u1"))
    longer = chunk(b"IHDR", struct.pack(">II", 1, rows + 1) + file[24:29])
    with pytest.raises(tf.errors.InvalidArgumentError, match="not enough image data"):
        tf.io.decode_png(file[:8] + longer + file[33:])


@pytest.mark.parametrize("ratio", [1, 2, 4, 8])
@pytest.mark.parametrize("height", [3, 21])
@pytest.mark.parametrize("format", ["JPEG", "MPO"])
def test_a_jpeg_shrinks_by_its_ratio(format, height, ratio):
    flat = np.full((height, 35, 3), [200, 100, 50], "u1")
    file = saved([flat, flat // 2] if format == "MPO" else flat, format, progressive=True)
    assert_close(tf.io.decode_jpeg(file, 0, ratio), flat[::ratio, ::ratio], 2)
    assert_close(tf.io.decode_jpeg(file, 1, ratio), flat[::ratio, ::ratio, :1] * 0 + 124, 1)


def test_cmyk_inks_are_inverted_only_under_adobes_marker():
    file = saved(np.full((8, 8, 4), [255, 0, 102, 51], "u1"), "JPEG", "CMYK", quality=100)
    start = file.index(b"\xff\xee")
    assert tf.io.decode_jpeg(file).numpy()[0, 0].tolist() == [0, 204, 122]
    assert tf.io.decode_jpeg(file[:start] + file[start + 16 :]).numpy()[0, 0].tolist() == [
        51,
        0,
        20,
    ]


def test_without_fancy_upscaling_colours_do_not_blend():
    halves = np.repeat(np.array([[[255, 0, 0], [0, 0, 255]]] * 16, "u1"), 16, axis=1)
    file = saved(halves, "JPEG", quality=100, subsampling="4:2:0")
    assert_close(tf.io.decode_jpeg(file, fancy_upscaling=False), halves, 3)
    assert tf.io.decode_jpeg(file).numpy()[0, 15, 0] < 230


@pytest.mark.parametrize("top_down", [False, True])
def test_a_bmp_has_a_channel_for_each_byte_of_a_pixel(top_down):
    assert_equal(tf.io.decode_bmp(bmp(RGB[..., ::-1], b"", top_down)), RGB)
    with_alpha = bmp(RGBA[..., [2, 1, 0, 3]], b"", top_down)
    assert_equal(tf.io.decode_image(with_alpha), RGBA)
    assert_equal(tf.io.decode_bmp(with_alpha, 3), RGB)
    indexed = bmp(RGB[..., :1], np.insert(PALETTE[:, ::-1], 3, 0, 1).tobytes(), top_down)
    assert_equal(tf.io.decode_bmp(indexed), RGB[..., :1])
    assert_equal(tf.io.decode_bmp(indexed, 3), PALETTE[RGB[..., 0]])


def test_a_gif_is_black_where_nothing_is_drawn():
    colours = np.vstack([PALETTE[:4], np.zeros((1, 3), "u1")])
    for frames, shown in [
        ([(0, 0, [[0, 1, 2]], 1, 1), (1, 0, [[3, 1]], 1, 1)], [[0, 4, 2], [0, 3, 2]]),
        ([(1, 0, [[1]], None, 1), (2, 0, [[2]], None, 1)], [[4, 1, 4], [4, 1, 2]]),
        ([(0, 0, [[0, 2, 2]], 1, 2), (2, 0, [[3]], 1, 1)], [[0, 2, 2], [4, 4, 3]]),
    ]:
        file, expected = gif((3, 1), PALETTE[:4], frames), colours[shown][:, None]
        assert_equal(tf.io.decode_gif(file), expected)
        assert_equal(tf.io.decode_image(file, expand_animations=False), expected[0])


@pytest.mark.parametrize("pixels", [RGB, RGBA], ids=["rgb", "rgba"])
def test_a_webp_has_frames_and_an_animated_one_has_alpha(pixels):
    still = saved(pixels, "WEBP", lossless=True)
    assert_equal(tf.io.decode_image(still), pixels[None])
    assert_equal(tf.io.decode_image(still, expand_animations=False), pixels)
    assert_equal(tf.image.decode_webp(still, 3), RGB[None])
    frames = np.stack([pixels, pixels[::-1]])
    expected = frames if pixels is RGBA else np.insert(frames, 3, 255, -1)
    assert_equal(tf.io.decode_webp(saved(list(frames), "WEBP", lossless=True)), expected)


def test_other_dtypes_and_decoders_take_any_format():
    file = saved(RGB, "BMP")
    assert_equal(tf.io.decode_gif(saved(RGBA, "PNG")), RGB[None])
    assert_equal(tf.io.decode_image(file, dtype=tf.uint16), RGB.astype("u2") * 256)
    assert_equal(tf.io.decode_image(file, dtype=tf.int16), RGB.astype("i2") * 128)
    assert_equal(tf.io.decode_image(file, dtype=tf.float16), (RGB / 255).astype("f2"))
    assert_close(tf.io.decode_image(file, dtype=tf.float64), RGB / 255, 1e-15)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "BMP", "WEBP"])
def test_a_damaged_image_is_decoded_or_refused(format):
    pixels, refused = (RGB if format == "JPEG" else RGBA)[:4, :4].copy(), 0
    file = saved([pixels, ~pixels] if format in ("GIF", "WEBP") else pixels, format)
    for data in damaged(file, 150):
        try:
            assert tf.io.decode_image(data, 3).shape[-1] == 3
        except tf.errors.InvalidArgumentError:
            refused += 1
    assert refused > 100
