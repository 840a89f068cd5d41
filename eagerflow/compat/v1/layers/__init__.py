"""`compat.v1.layers`: each layer as a class, and as a function that makes one and calls it."""

from eagerflow.compat.namespaces import forwarding as _forwarding
from eagerflow.compat.v1.layers.base import Layer
from eagerflow.compat.v1.layers.base import functional as _functional
from eagerflow.compat.v1.layers.core import (
    BatchNormalization,
    Dense,
    Dropout,
    Flatten,
    dropout,
    flatten,
)
from eagerflow.compat.v1.layers.spatial import (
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

average_pooling1d = _functional(AveragePooling1D)
average_pooling2d = _functional(AveragePooling2D)
average_pooling3d = _functional(AveragePooling3D)
batch_normalization = _functional(BatchNormalization)
conv1d = _functional(Conv1D)
conv2d = _functional(Conv2D)
conv2d_transpose = _functional(Conv2DTranspose)
conv3d = _functional(Conv3D)
conv3d_transpose = _functional(Conv3DTranspose)
dense = _functional(Dense)
max_pooling1d = _functional(MaxPooling1D)
max_pooling2d = _functional(MaxPooling2D)
max_pooling3d = _functional(MaxPooling3D)
separable_conv2d = _functional(SeparableConv2D)

__getattr__, __dir__ = _forwarding(__name__)
