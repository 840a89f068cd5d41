"""`compat.v1.layers`: each layer as a class, and as a function that makes one and calls it."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.layers.base import Layer
    from eagerflow._src.compat.v1.layers.core import (
        BatchNormalization,
        Dense,
        Dropout,
        Flatten,
        dropout,
        flatten,
    )
    from eagerflow._src.compat.v1.layers.functions import (
        average_pooling1d,
        average_pooling2d,
        average_pooling3d,
        batch_normalization,
        conv1d,
        conv2d,
        conv2d_transpose,
        conv3d,
        conv3d_transpose,
        dense,
        max_pooling1d,
        max_pooling2d,
        max_pooling3d,
        separable_conv2d,
    )
    from eagerflow._src.compat.v1.layers.spatial import (
        AveragePooling1D,
        AveragePooling2D,
        AveragePooling3D,
        Conv1D,
        Conv2D,
        Conv2DTranspose,
        Conv3D,
        Conv3DTranspose,
        MaxPooling1D,
        MaxPooling2D,
        MaxPooling3D,
        SeparableConv2D,
    )
else:
    __getattr__, __dir__ = lazy_names(__name__)
