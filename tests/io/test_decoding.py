"""Compressed strings and WAV files, as real programs write them."""

import gzip
import struct
import zlib

import numpy as np
import pytest

import eagerflow as tf

COMPRESSORS = {"GZIP": gzip.compress, "ZLIB": zlib.compress}
SAMPLES = np.array([[0, 8192, -32768], [4096, -1, 32767]], "<i2")


@pytest.mark.parametrize("padding", [b"", bytes(1), bytes(40_000), b"\r\n"], ids=len)
@pytest.mark.parametrize("compression", COMPRESSORS)
def test_every_stream_of_a_compressed_string_is_read(compression, padding):
    parts = [b"first", b"", np.random.default_rng(0).bytes(50_000), bytes(10**6), b"last"]
    packed = b"".join(COMPRESSORS[compression](part) + padding for part in parts)
    got = tf.io.decode_compressed([packed, b""], compression)
    assert got.numpy().tolist() == [b"".join(parts), b""]


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_a_compressed_string_that_is_cut_or_followed_by_other_data_is_refused(compression):
    one = COMPRESSORS[compression](b"content")
    for tail in [b"other data", *(one[:length] for length in range(1, len(one)))]:
        for data in (tail, one + tail):
            with pytest.raises(tf.errors.DataLossError, match=compression):
                tf.io.decode_compressed(data, compression)


def chunk(name, body, size=None):
    return name + struct.pack("<I", len(body) if size is None else size) + body


def header(format=1, bits=16, more=b""):
    return chunk(
        b"fmt ", struct.pack("<HHIIHH", format, 3, 8000, 3000 * bits, 3 * bits // 8, bits) + more
    )


def extensible(format, bits=16):
    guid = struct.pack("<H", format) + bytes.fromhex("000000001000800000aa00389b71")
    return header(0xFFFE, bits, struct.pack("<HHI", 22, bits, 7) + guid)


def data(size=None):
    return chunk(b"data", SAMPLES.tobytes(), size)


def wav(*chunks, size=None):
    return chunk(b"RIFF", b"".join([b"WAVE", *chunks]), size)


WAV_FORMS = {
    "18-byte header": wav(header(more=bytes(2)), data()),
    "extensible": wav(extensible(1), chunk(b"fact", bytes(4)), data()),
    "other chunks": wav(chunk(b"JUNK", bytes(28)), header(), data(), chunk(b"LIST", b"INFO")),
    "odd chunk": wav(header(), chunk(b"LIST", b"odd"), b"\0", data()),
    "odd chunk without padding": wav(header(), chunk(b"LIST", b"odd"), data()),
    "tag after the end": wav(header(), data()) + b"TAG" + bytes(125),
    "wrong file size": wav(header(), data(), size=38),
    "streamed, largest sizes": wav(header(), data(2**32 - 1), size=2**32 - 1),
    "streamed, cut in a frame": wav(header(), data(0x7FFFF000), b"abc", size=0x7FFFF024),
    "streamed, no sizes": wav(header(), data(0), size=0),
    "streamed, sizes of an empty file": wav(header(), data(0), size=36),
}


@pytest.mark.parametrize("form", WAV_FORMS)
def test_each_form_of_wav_gives_the_same_sound(form):
    audio, rate = tf.audio.decode_wav(WAV_FORMS[form])
    np.testing.assert_array_equal(audio, SAMPLES / 32768)
    assert rate == 8000


def test_the_metadata_of_an_empty_wav_is_not_sound():
    empty = wav(header(), chunk(b"data", b""), chunk(b"LIST", b"INFO"))
    assert tf.audio.decode_wav(empty).audio.shape == (0, 3)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (wav(extensible(3, 32), data()), "32-bit ones of format 3"),
        (wav(extensible(1, 24), data()), "24-bit ones of format 1"),
        (wav(header(), data())[:-6], "ends before its 12 bytes"),
        (wav(header(), data(), data()), "'data' chunk comes twice"),
        (b"ID3" + bytes(50), "not a WAV file"),
    ],
    ids=["float", "24-bit", "cut", "two sounds", "mp3"],
)
def test_a_wav_that_cannot_be_read_says_why(contents, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        tf.audio.decode_wav(contents)
