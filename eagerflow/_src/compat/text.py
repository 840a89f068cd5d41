"""Conversions between bytes and text."""

from __future__ import annotations


def as_bytes(bytes_or_text: str | bytes | bytearray, encoding: str = "utf-8") -> bytes:
    """Text encoded, or bytes as they are."""
    if not isinstance(bytes_or_text, str | bytes | bytearray):
        raise TypeError(f"expected bytes or text, got {bytes_or_text!r}")
    return (
        bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else bytes(bytes_or_text)
    )


def as_text(bytes_or_text: str | bytes, encoding: str = "utf-8") -> str:
    """Bytes decoded, or text as it is."""
    return as_bytes(bytes_or_text, encoding).decode(encoding)


as_str = as_text


def as_str_any(value: object, encoding: str = "utf-8") -> str:
    """Bytes decoded, or `str(value)`."""
    return value.decode(encoding) if isinstance(value, bytes) else str(value)
