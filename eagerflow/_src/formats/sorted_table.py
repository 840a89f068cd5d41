"""LevelDB's table of sorted keys and values, which is a tensor bundle's index.

A table is blocks of entries, a block that locates those, and a footer that locates that one.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence

from eagerflow._src.core.errors import DataLossError
from eagerflow._src.formats.records import masked_crc32c

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_BYTES = 48
_TRAILER_BYTES = 5  # After each block: its compression and its checksum.
_PLAIN, _SNAPPY = 0, 1
_MOST_SNAPPY_EXPANSION = 22  # Three bytes can stand for 64.
_ENTRIES_PER_BLOCK = 64
# Keys leave out the start that they share with the key before. Writers repeat it every 16 keys.
_MOST_KEY_EXPANSION = 64


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def read_varints(data: bytes, position: int, count: int) -> tuple[list[int], int]:
    """`count` numbers from `position` on, and the position after them."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count:
        if position >= len(data) or shift > 63:
            raise DataLossError("a length is cut off")
        byte = data[position]
        number, shift, position = number | (byte & 0x7F) << shift, shift + 7, position + 1
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    return numbers, position


def _append_block(table: bytearray, entries: Sequence[tuple[bytes, bytes]]) -> bytes:
    """Add a block, and give the handle that locates it."""
    block, starts = bytearray(), []
    for key, value in entries:
        starts.append(len(block))
        block += b"\0" + varint(len(key)) + varint(len(value)) + key + value
    starts = starts or [0]
    block += struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))
    handle = varint(len(table)) + varint(len(block))
    block.append(_PLAIN)
    table += block + struct.pack("<I", masked_crc32c(bytes(block)))
    return handle


def encode_table(entries: Mapping[bytes, bytes]) -> bytes:
    table, ordered, handles = bytearray(), sorted(entries.items()), []
    for start in range(0, len(ordered), _ENTRIES_PER_BLOCK):
        block = ordered[start : start + _ENTRIES_PER_BLOCK]
        handles.append((block[-1][0], _append_block(table, block)))
    footer = _append_block(table, []) + _append_block(table, handles)
    return bytes(table) + footer.ljust(_FOOTER_BYTES - len(_MAGIC), b"\0") + _MAGIC


def _expanded(block: bytes) -> bytes:
    import cramjam

    try:
        if cramjam.snappy.decompress_raw_len(block) <= _MOST_SNAPPY_EXPANSION * len(block):
            return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError:
        pass
    raise DataLossError("a compressed block is damaged")


def _block_at(table: bytes, offset: int, size: int) -> bytes:
    end = offset + size
    if end + _TRAILER_BYTES > len(table):
        raise DataLossError("a block lies outside the file")
    if masked_crc32c(table[offset : end + 1]) != struct.unpack_from("<I", table, end + 1)[0]:
        raise DataLossError(f"the block at byte {offset} does not match its checksum")
    if table[end] not in (_PLAIN, _SNAPPY):
        raise DataLossError(f"the block at byte {offset} has an unknown kind of compression")
    return _expanded(table[offset:end]) if table[end] == _SNAPPY else table[offset:end]


def _block_entries(table: bytes, offset: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    if len(block := _block_at(table, offset, size)) < 4:
        raise DataLossError(f"the block at byte {offset} is too short")
    end = len(block) - 4 * (struct.unpack("<I", block[-4:])[0] + 1)
    key, position, allowance = b"", 0, _MOST_KEY_EXPANSION * size
    while position < end:
        (shared, own, value_size), position = read_varints(block, position, 3)
        allowance -= shared
        if shared > len(key) or position + own + value_size > end or allowance < 0:
            raise DataLossError(f"the block at byte {offset} has an impossible entry")
        key = key[:shared] + block[position : position + own]
        position += own + value_size
        yield key, block[position - value_size : position]


def decode_table(table: bytes) -> dict[bytes, bytes]:
    """The entries. A `DataLossError` gives the cause, and the caller adds the file's name."""
    if len(table) < _FOOTER_BYTES or not table.endswith(_MAGIC):
        raise DataLossError("it is cut short, or is not a checkpoint's index")
    (_, _, offset, size), _ = read_varints(table, len(table) - _FOOTER_BYTES, 4)
    entries: dict[bytes, bytes] = {}
    end_of_last = 0
    for _, handle in _block_entries(table, offset, size):
        (offset, size), _ = read_varints(handle, 0, 2)
        if offset < end_of_last:
            raise DataLossError("its blocks overlap")
        entries.update(_block_entries(table, offset, size))
        end_of_last = offset + size
    return entries
