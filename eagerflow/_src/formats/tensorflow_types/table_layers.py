"""The table's rows for convolutions, poolings, normalisations and images."""

from __future__ import annotations

import eagerflow as tf
from eagerflow._src.formats.tensorflow_types import building_layers as layers
from eagerflow._src.formats.tensorflow_types import writing
from eagerflow._src.formats.tensorflow_types.rows import Row, both_ways, calls, listed

_WINDOW = "ksize", "strides", "padding", "data_format", "explicit_paddings"
_CUDNN = "use_cudnn_on_gpu"

LAYER_TYPES: dict[str, Row] = {
    **listed(lambda name: both_ways(name, fits=writing.is_along_last_axis), "Softmax LogSoftmax"),
    **listed(
        calls,
        """BiasAdd,data_format BiasAddV1=bias_add LRN=lrn,depth_radius,bias,alpha,beta
        CropAndResize,method,extrapolation_value RGBToHSV=rgb_to_hsv HSVToRGB=hsv_to_rgb AdjustHue
        AdjustSaturation AdjustContrastv2=adjust_contrast DrawBoundingBoxesV2=draw_bounding_boxes
        ExtractImagePatches=extract_patches,ksizes,strides,rates,padding
        CombinedNonMaxSuppression,pad_per_class,clip_boxes""",
    ),
    **listed(
        lambda name: Row(layers.resize(name)),
        """ResizeBilinear=bilinear ResizeNearestNeighbor=nearest ResizeBicubic=bicubic
        ResizeArea=area""",
    ),
    **listed(
        lambda name: Row(layers.pooling_gradient(name), takes=_WINDOW),
        "MaxPoolGrad=max_pool2d AvgPoolGrad=avg_pool2d MaxPool3DGrad=max_pool3d "
        "AvgPool3DGrad=avg_pool3d",
    ),
    **{f"FusedBatchNorm{version}": Row(layers.batch_norm) for version in ("", "V2", "V3")},
    **{f"FusedBatchNormGrad{v}": Row(layers.batch_norm_gradient) for v in ("", "V2", "V3")},
    **{f"NonMaxSuppressionV{version}": Row(layers.suppression) for version in "2345"},
    "AvgPool": Row(layers.pooling("avg_pool2d"), writing.windowed),
    "AvgPool3D": Row(layers.pooling("avg_pool3d")),
    "BatchNormWithGlobalNormalization": Row(
        lambda x, mean, variance, offset, scale, *, variance_epsilon, scale_after_normalization: (
            tf.nn.batch_normalization(
                x,
                mean,
                variance,
                offset,
                scale if scale_after_normalization else None,
                variance_epsilon,
            )
        )
    ),
    "BiasAddGrad": Row(layers.bias_gradient),
    "Conv2D": Row(layers.convolution("conv2d"), writing.windowed, "Conv", _CUDNN),
    "Conv2DBackpropFilter": Row(
        layers.convolution("conv2d_backprop_filter", (0, 1, 2)), hints=_CUDNN
    ),
    "Conv2DBackpropInput": Row(layers.convolution("conv2d_transpose", (2, 1, 0)), hints=_CUDNN),
    "Conv3D": Row(layers.convolution("conv3d")),
    "Conv3DBackpropFilterV2": Row(layers.convolution("conv3d_backprop_filter", (0, 1, 2))),
    "Conv3DBackpropInputV2": Row(layers.convolution("conv3d_transpose", (2, 1, 0))),
    "CTCBeamSearchDecoder": Row(layers.beam_search),
    "CTCGreedyDecoder": Row(layers.greedy_search),
    "DepthwiseConv2dNative": Row(layers.convolution("depthwise_conv2d")),
    "DepthwiseConv2dNativeBackpropFilter": Row(
        layers.convolution("depthwise_conv2d_backprop_filter", (0, 1, 2))
    ),
    "DepthwiseConv2dNativeBackpropInput": Row(
        layers.convolution("depthwise_conv2d_backprop_input", (0, 1, 2))
    ),
    "Dilation2D": Row(
        lambda x, w, *, strides, rates, padding: tf.nn.dilation2d(
            x, w, strides, padding, "NHWC", rates
        )
    ),
    **{f"ImageProjectiveTransformV{n}": Row(layers.projected) for n in "23"},
    "MaxPool": Row(layers.pooling("max_pool2d"), writing.windowed),
    "MaxPool3D": Row(layers.pooling("max_pool3d")),
    "MaxPoolV2": Row(layers.max_pool_by_inputs, takes=("padding", "data_format")),
    "MaxPoolWithArgmax": Row(
        lambda x, *, ksize, strides, padding, Targmax, include_batch_in_index: (
            tf.nn.max_pool_with_argmax(
                x, ksize, strides, padding, "NHWC", Targmax, include_batch_in_index
            )
        )
    ),
    "ScaleAndTranslate": Row(layers.scale_and_translate),
    "SoftmaxCrossEntropyWithLogits": Row(layers.cross_entropy),
    "SparseSoftmaxCrossEntropyWithLogits": Row(layers.cross_entropy),
}
