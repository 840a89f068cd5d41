"""The samples of a WAV file, in the forms that recorders and converters write."""

from __future__ import annotations

import struct

import numpy as np

from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.tensor import Array

_PCM, _EXTENSIBLE = 1, 0xFFFE
_GUID_AFTER_FORMAT = bytes.fromhex("000000001000800000aa00389b71")
# A program that writes to a pipe cannot go back to its sizes. It leaves 0, or at least this.
_UNKNOWN_SIZE = 0x7FFF0000


def _format_and_data(contents: bytes) -> tuple[memoryview, memoryview]:
    if contents[:4] != b"RIFF" or contents[8:12] != b"WAVE":
        raise InvalidArgumentError(f"not a WAV file. It starts with {contents[:12]!r}.")
    file_size = int.from_bytes(contents[4:8], "little")
    chunks, end = dict[bytes, memoryview](), 12
    while (start := end + 8) <= len(contents):
        name, size = struct.unpack_from("<4sI", contents, end)
        is_last = not start < file_size + 8 <= len(contents)
        if name == b"data" and (size >= _UNKNOWN_SIZE or (size == 0 and is_last)):
            size = min(size or len(contents), len(contents) - start)
        end = start + size
        if name in (b"fmt ", b"data"):
            if name in chunks or end > len(contents):
                problem = "comes twice" if name in chunks else f"ends before its {size} bytes do"
                raise InvalidArgumentError(f"the WAV file's {name.decode()!r} chunk {problem}.")
            chunks[name] = memoryview(contents)[start:end]
        if size % 2 and not contents[end : end + 1].isalpha():  # Some leave out the padding.
            end += 1
    if len(chunks) < 2 or len(chunks[b"fmt "]) < 16:
        raise InvalidArgumentError("the WAV file has no format or no data.")
    return chunks[b"fmt "], chunks[b"data"]


def read_wav(contents: bytes) -> tuple[Array, int]:
    """The int16 samples as [time, channel], and their rate."""
    header, data = _format_and_data(contents)
    format, channels, rate, frame_bytes, bits = struct.unpack_from("<HHI4xHH", header)
    if format == _EXTENSIBLE and header[26:40] == _GUID_AFTER_FORMAT:
        format = int.from_bytes(header[24:26], "little")
    if format != _PCM or not 8 < bits <= 16:  # Fewer bits are the high ones of 16.
        raise InvalidArgumentError(
            f"needs 16-bit PCM samples (format 1), got {bits}-bit ones of format {format}."
        )
    if not channels or frame_bytes != 2 * channels or rate >= 2**31:
        raise InvalidArgumentError(
            f"a WAV file cannot have {channels} channels in {frame_bytes} bytes at {rate} Hz."
        )
    samples = np.frombuffer(data, "<i2", len(data) // frame_bytes * channels)
    return samples.reshape(-1, channels), rate
