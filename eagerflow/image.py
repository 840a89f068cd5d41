"""`tf.image`."""

from eagerflow._src.ops.image.augmentation import (
    random_brightness,
    random_contrast,
    random_crop,
    random_flip_left_right,
    random_flip_up_down,
    random_hue,
    random_jpeg_quality,
    random_saturation,
    stateless_random_brightness,
    stateless_random_contrast,
    stateless_random_crop,
    stateless_random_flip_left_right,
    stateless_random_flip_up_down,
    stateless_random_hue,
    stateless_random_jpeg_quality,
    stateless_random_saturation,
)
from eagerflow._src.ops.image.box_crops import (
    sample_distorted_bounding_box,
    stateless_sample_distorted_bounding_box,
)
from eagerflow._src.ops.image.boxes import (
    combined_non_max_suppression,
    non_max_suppression,
    non_max_suppression_with_scores,
)
from eagerflow._src.ops.image.codecs import (
    adjust_jpeg_quality,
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
from eagerflow._src.ops.image.colours import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    convert_image_dtype,
    grayscale_to_rgb,
    hsv_to_rgb,
    per_image_standardization,
    rgb_to_grayscale,
    rgb_to_hsv,
    rgb_to_yiq,
    rgb_to_yuv,
    yiq_to_rgb,
    yuv_to_rgb,
)
from eagerflow._src.ops.image.drawing import draw_bounding_boxes
from eagerflow._src.ops.image.geometry import (
    central_crop,
    crop_to_bounding_box,
    flip_left_right,
    flip_up_down,
    pad_to_bounding_box,
    resize_with_crop_or_pad,
    rot90,
    transpose,
)
from eagerflow._src.ops.image.glimpses import extract_glimpse
from eagerflow._src.ops.image.measures import (
    image_gradients,
    psnr,
    sobel_edges,
    ssim,
    ssim_multiscale,
    total_variation,
)
from eagerflow._src.ops.image.patches import extract_patches
from eagerflow._src.ops.image.resizing import ResizeMethod, crop_and_resize, resize, resize_with_pad
