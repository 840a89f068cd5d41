"""`tf.strings`."""

from eagerflow._src.ops.text.editing import (
    bytes_split,
    join,
    length,
    lower,
    reduce_join,
    split,
    strip,
    substr,
    unsorted_segment_join,
    upper,
)
from eagerflow._src.ops.text.formatting import format
from eagerflow._src.ops.text.hashing import to_hash_bucket, to_hash_bucket_strong
from eagerflow._src.ops.text.ngrams import ngrams
from eagerflow._src.ops.text.numbers import as_string, to_hash_bucket_fast, to_number
from eagerflow._src.ops.text.patterns import regex_full_match, regex_replace
from eagerflow._src.ops.text.unicode import (
    unicode_decode,
    unicode_decode_with_offsets,
    unicode_encode,
    unicode_script,
    unicode_split,
    unicode_split_with_offsets,
    unicode_transcode,
)
