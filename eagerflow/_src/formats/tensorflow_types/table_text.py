"""The table's rows for strings, encoded data, and sparse and ragged tensors."""

from __future__ import annotations

import eagerflow as tf
from eagerflow._src.formats.tensorflow_types import building_text as text
from eagerflow._src.formats.tensorflow_types.building_crosses import cross, joined_cross
from eagerflow._src.formats.tensorflow_types.building_text import as_bytes, sparse
from eagerflow._src.formats.tensorflow_types.rows import Row, both_ways, calls, known, listed

_JPEG_READING = (
    "channels,ratio,fancy_upscaling,try_recover_truncated,acceptable_fraction,dct_method"
)
_JPEG_WRITING = (
    "format,quality,progressive,optimize_size,chroma_downsampling,density_unit,x_density,"
    "y_density,xmp_metadata"
)
_SEGMENTS = {"Sum": "segment_sum", "Mean": "segment_mean", "SqrtN": "segment_sqrt_n"}

TEXT_TYPES: dict[str, Row] = {
    "Fingerprint": Row(lambda x, method: tf.fingerprint(x, known(method, "method").decode())),
    **listed(both_ways, "StringStrip=strip DecodeBase64 DecodeJSONExample=decode_json_example"),
    **listed(
        calls,
        f"""StringLength=length,unit Substr,unit StringLower=lower,encoding
        StringUpper=upper,encoding StringToNumber=to_number,out_type RegexFullMatch
        AsString,precision,scientific,shortest,width,fill RegexReplace,replace_global
        StaticRegexReplace=regex_replace,pattern,rewrite,replace_global
        StaticRegexFullMatch=regex_full_match,pattern StringJoin=join,separator
        StringToHashBucketFast=to_hash_bucket_fast,num_buckets UnsortedSegmentJoin,separator
        StringToHashBucket=to_hash_bucket,num_buckets
        StringToHashBucketStrong=to_hash_bucket_strong,num_buckets,key
        UnicodeTranscode,input_encoding,output_encoding,errors DecodeRaw,out_type,little_endian
        EncodeBase64,pad DecodeCompressed,compression_type SerializeTensor ParseTensor,out_type
        DecodeJpeg,{_JPEG_READING} EncodeJpeg,{_JPEG_WRITING} DecodePng,channels,dtype DecodeGif
        DecodeBmp,channels DecodeAndCropJpeg,channels,ratio EncodePng,compression
        ExtractJpegShape,output_type EncodeWav=audio.encode_wav
        DecodeWav=audio.decode_wav,desired_channels,desired_samples""",
    ),
    **{
        f"SparseSegment{kind}{counted}": Row(text.sparse_segments(name), hints="sparse_gradient")
        for kind, name in _SEGMENTS.items()
        for counted in ("", "WithNumSegments")
    },
    **{
        f"{operands}SetOperation": Row(text.set_operation, hints="validate_indices")
        for operands in ("DenseToDense", "DenseToSparse", "SparseToSparse")
    },
    "DecodeCSV": Row(
        text.decode_csv, takes=("field_delim", "use_quote_delim", "na_value", "select_cols")
    ),
    "DecodeImage": Row(
        lambda data, *, channels, dtype, expand_animations: tf.io.decode_image(
            data, channels, dtype, None, expand_animations
        )
    ),
    "DecodePaddedRaw": Row(
        lambda data, length, *, out_type, little_endian: tf.io.decode_raw(
            data, out_type, little_endian, length
        )
    ),
    "EditDistance": Row(
        lambda *parts, normalize: tf.edit_distance(
            sparse(*parts[:3]), sparse(*parts[3:]), normalize
        )
    ),
    "EncodeJpegVariableQuality": Row(
        lambda image, quality: tf.io.encode_jpeg(image, quality=known(quality, "quality"))
    ),
    "ParseExample": Row(text.parse_example),
    "ParseExampleV2": Row(text.parse_example, hints="num_sparse"),
    "PrintV2": Row(text.printed),
    "RaggedBincount": Row(text.ragged_bins),
    "RaggedGather": Row(text.ragged_gather, hints="OUTPUT_RAGGED_RANK"),
    "RaggedRange": Row(text.ragged_range),
    "RaggedTensorToSparse": Row(text.ragged_to_sparse),
    "RaggedTensorToTensor": Row(text.ragged_to_dense),
    "ReduceJoin": Row(
        lambda x, axis, *, keep_dims, separator: tf.strings.reduce_join(
            x, axis, keep_dims, as_bytes(separator)
        )
    ),
    "SetSize": Row(lambda *parts: tf.sets.size(sparse(*parts)), hints="validate_indices"),
    "SparseAdd": Row(
        lambda *xs: tf.sparse.add(sparse(*xs[:3]), sparse(*xs[3:6]), xs[6]).components()
    ),
    "SparseDenseCwiseAdd": Row(
        lambda at, x, shape, y: x + tf.gather_nd(tf.broadcast_to(y, shape), at)
    ),
    "SparseDenseCwiseDiv": Row(lambda *xs: (sparse(*xs[:3]) / xs[3]).values),
    "SparseDenseCwiseMul": Row(lambda *xs: (sparse(*xs[:3]) * xs[3]).values),
    "SparseReduceMax": Row(text.sparse_reduction("reduce_max")),
    "SparseReduceSum": Row(text.sparse_reduction("reduce_sum")),
    "SparseSoftmax": Row(lambda *parts: tf.sparse.softmax(sparse(*parts)).values),
    "SparseBincount": Row(text.sparse_bins),
    "SparseConcat": Row(
        lambda *parts, concat_dim: tf.sparse.concat(
            concat_dim, list(map(sparse, *parts))
        ).components()
    ),
    "SparseCross": Row(cross, hints="out_type internal_type"),
    "SparseCrossV2": Row(joined_cross),
    "SparseFillEmptyRows": Row(text.fill_empty_rows),
    "SparseReorder": Row(lambda *parts: tf.sparse.reorder(sparse(*parts)).components()[:2]),
    "SparseReshape": Row(text.sparse_reshape),
    "SparseSlice": Row(lambda *xs: tf.sparse.slice(sparse(*xs[:3]), *xs[3:]).components()),
    "SparseTensorDenseAdd": Row(lambda *xs: tf.sparse.add(sparse(*xs[:3]), xs[3])),
    "SparseTensorDenseMatMul": Row(
        lambda *xs, adjoint_a, adjoint_b: tf.sparse.sparse_dense_matmul(
            sparse(*xs[:3]), xs[3], adjoint_a, adjoint_b
        )
    ),
    "SparseToDense": Row(text.sparse_to_dense),
    "StringFormat": Row(
        lambda xs, *, template, placeholder, summarize: tf.strings.format(
            template, xs, placeholder, summarize
        )
    ),
    "StringNGrams": Row(text.ngrams),
    "StringSplit": Row(text.split_at_any),
    "StringSplitV2": Row(text.split),
    "UnicodeDecode": Row(text.unicode_decode),
    "UnicodeEncode": Row(text.unicode_encode),
}
