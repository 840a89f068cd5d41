"""`tf.io`: files, and the encoding and parsing of what is in them."""

from eagerflow._src.io.decoding import (
    decode_base64,
    decode_compressed,
    decode_csv,
    decode_raw,
    encode_base64,
    parse_tensor,
    serialize_tensor,
)
from eagerflow._src.io.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    VarLenFeature,
    parse_example,
    parse_sequence_example,
    parse_single_example,
    parse_single_sequence_example,
)
from eagerflow._src.io.files import (
    TFRecordOptions,
    TFRecordWriter,
    matching_files,
    read_file,
    write_file,
)
from eagerflow._src.io.messages import decode_json_example, decode_proto
from eagerflow._src.ops.image.codecs import (
    decode_and_crop_jpeg,
    decode_bmp,
    decode_gif,
    decode_image,
    decode_jpeg,
    decode_png,
    decode_webp,
    encode_jpeg,
    encode_png,
    extract_jpeg_shape,
    is_jpeg,
)
from eagerflow.io import gfile
