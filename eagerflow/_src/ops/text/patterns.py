"""Regular expressions in RE2's syntax, run by Python's engine."""

from __future__ import annotations

import functools
import itertools
import re
import sys
import unicodedata
from typing import Any

from eagerflow._src.core import dtypes
from eagerflow._src.core.convert import convert
from eagerflow._src.core.errors import InvalidArgumentError
from eagerflow._src.core.op import Kind
from eagerflow._src.ops.text.families import decoded, encoded, on_strings, string_op

_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z", "alpha": "A-Za-z", "ascii": r"\x00-\x7f", "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f", "digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~",
    "punct": r"!-/:-@\[-`{-~", "space": r"\s", "upper": "A-Z", "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}  # fmt: skip
_ESCAPE = r"\\[pP](?:\{\w+\}|\w)|\\x\{\w+\}|\\."
_CLASS_PART = re.compile(rf"\[:\w+:\]|{_ESCAPE}|[\[&|~]", re.DOTALL)
_PATTERN_PART = re.compile(
    rf"\\Q.*?(?:\\E|\Z)|{_ESCAPE}|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\$", re.DOTALL
)


@functools.lru_cache(maxsize=64)
def _category(prefix: str, is_wanted: bool) -> str:
    """The ranges of the characters inside, or outside, a Unicode general category."""
    runs = itertools.groupby(
        range(sys.maxunicode + 1), lambda code: unicodedata.category(chr(code)).startswith(prefix)
    )
    spans = [(is_inside, next(codes), *list(codes)[-1:]) for is_inside, codes in runs]
    if len(spans) == 1:
        raise re.error(f"{prefix} is not a Unicode general category")
    return "".join(rf"\U{s[1]:08x}-\U{s[-1]:08x}" for s in spans if s[0] == is_wanted)


def _in_class(match: re.Match[str]) -> str:
    part = match[0]
    if part.startswith("[:"):
        if part[2:-2] not in _POSIX_CLASSES:
            raise re.error(f"{part} is not a character class")
        return _POSIX_CLASSES[part[2:-2]]
    if part[:2] in (r"\p", r"\P"):
        return _category(part[2:].strip("{}"), part[1] == "p")
    if part.startswith(r"\x{"):
        return rf"\U{part[3:-1]:0>8}"
    return part if part[0] == "\\" else "\\" + part


@functools.lru_cache(maxsize=256)
def _compiled(pattern: bytes) -> re.Pattern[str]:
    is_multiline = re.search(rb"\(\?[a-z]*m", pattern)

    def translated(match: re.Match[str]) -> str:
        part = match[0]
        if part.startswith(r"\Q"):
            return re.escape(part[2:].removesuffix(r"\E"))
        if part == r"\z" or (part == "$" and not is_multiline):
            return r"\Z"  # Python's $ would match before a last newline too.
        if part[0] == "[":
            return "[" + _CLASS_PART.sub(_in_class, part[1:])
        return f"[{_in_class(match)}]" if len(part) > 2 else part

    try:
        return re.compile(_PATTERN_PART.sub(translated, decoded(pattern)), re.ASCII)
    except re.error as error:
        raise InvalidArgumentError(f"invalid pattern {pattern!r:.80}: {error.msg}.") from None


def _replaced(text: bytes, pattern: bytes, rewrite: bytes, *, everywhere: bool) -> bytes:
    template, last_end, compiled = decoded(rewrite), -1, _compiled(pattern)
    # Empty matches matter only if they insert something.
    if not template:
        return encoded(compiled.sub("", decoded(text), count=0 if everywhere else 1))

    def replacement(match: re.Match[str]) -> str:
        nonlocal last_end
        # RE2 takes no empty match just after another match.
        is_skipped, last_end = match.end() == last_end, match.end()
        if is_skipped or "\\" not in template:
            return "" if is_skipped else template
        return re.sub(
            r"\\([0-9\\])", lambda m: "\\" if m[1] == "\\" else match[int(m[1])] or "", template
        )

    return encoded(compiled.sub(replacement, decoded(text), count=0 if everywhere else 1))


REGEX_REPLACE = string_op("RegexReplace", _replaced, attributes={"everywhere": Kind.FLAG})
REGEX_FULL_MATCH = string_op(
    "RegexFullMatch",
    lambda text, pattern: _compiled(pattern).fullmatch(decoded(text)) is not None,
    dtypes.bool_,
)


def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Any:
    r"""Each string with the matches, or the first one, rewritten. `\1` stands for a group."""
    texts = convert(pattern, dtypes.string), convert(rewrite, dtypes.string)
    return on_strings(REGEX_REPLACE, input, *texts, everywhere=bool(replace_global), name=name)


def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Any:
    """Whether the pattern matches the whole of each string."""
    return on_strings(REGEX_FULL_MATCH, input, convert(pattern, dtypes.string), name=name)
