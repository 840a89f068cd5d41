"""`compat.v1.image`: resizing that lines up the first pixels' centres, not the images' edges."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.image import (
        ResizeMethod,
        draw_bounding_boxes,
        extract_glimpse,
        resize,
        resize_area,
        resize_bicubic,
        resize_bilinear,
        resize_images,
        resize_nearest_neighbor,
        sample_distorted_bounding_box,
    )
    from eagerflow.image import resize_with_crop_or_pad as resize_image_with_crop_or_pad
    from eagerflow.image import transpose as transpose_image

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.image")
