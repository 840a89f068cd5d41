"""Each layer as a function that makes one and calls it."""

from eagerflow._src.compat.v1.layers import core, spatial
from eagerflow._src.compat.v1.layers.base import functional

average_pooling1d = functional(spatial.AveragePooling1D)
average_pooling2d = functional(spatial.AveragePooling2D)
average_pooling3d = functional(spatial.AveragePooling3D)
batch_normalization = functional(core.BatchNormalization)
conv1d = functional(spatial.Conv1D)
conv2d = functional(spatial.Conv2D)
conv2d_transpose = functional(spatial.Conv2DTranspose)
conv3d = functional(spatial.Conv3D)
conv3d_transpose = functional(spatial.Conv3DTranspose)
dense = functional(core.Dense)
max_pooling1d = functional(spatial.MaxPooling1D)
max_pooling2d = functional(spatial.MaxPooling2D)
max_pooling3d = functional(spatial.MaxPooling3D)
separable_conv2d = functional(spatial.SeparableConv2D)
