"""`tf.nn`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.ops.arrays.blocks import depth_to_space, space_to_batch, space_to_depth
    from eagerflow._src.ops.image.patches import dilation2d, erosion2d
    from eagerflow._src.ops.math.exponentials import sigmoid, softplus, tanh
    from eagerflow._src.ops.math.sorting import approx_max_k, approx_min_k, in_top_k, top_k
    from eagerflow._src.ops.math.statistics import l2_normalize, zero_fraction
    from eagerflow._src.ops.nn.activations import (
        crelu,
        elu,
        gelu,
        leaky_relu,
        relu,
        relu6,
        selu,
        silu,
        softsign,
    )
    from eagerflow._src.ops.nn.activations import silu as swish
    from eagerflow._src.ops.nn.candidates import (
        all_candidate_sampler,
        compute_accidental_hits,
        fixed_unigram_candidate_sampler,
    )
    from eagerflow._src.ops.nn.convolutions import (
        atrous_conv2d,
        atrous_conv2d_transpose,
        conv1d,
        conv1d_transpose,
        conv2d,
        conv2d_transpose,
        conv3d,
        conv3d_transpose,
        conv_transpose,
        convolution,
        depthwise_conv2d,
        depthwise_conv2d_backprop_filter,
        depthwise_conv2d_backprop_input,
        separable_conv2d,
    )
    from eagerflow._src.ops.nn.ctc_decoders import ctc_beam_search_decoder, ctc_greedy_decoder
    from eagerflow._src.ops.nn.dropouts import dropout
    from eagerflow._src.ops.nn.embeddings import (
        embedding_lookup,
        embedding_lookup_sparse,
        safe_embedding_lookup_sparse,
    )
    from eagerflow._src.ops.nn.losses import (
        compute_average_loss,
        l2_loss,
        log_poisson_loss,
        scale_regularization_loss,
        weighted_cross_entropy_with_logits,
    )
    from eagerflow._src.ops.nn.normalisation import (
        batch_normalization,
        bias_add,
        local_response_normalization,
        moments,
        normalize_moments,
        sufficient_statistics,
        weighted_moments,
    )
    from eagerflow._src.ops.nn.normalisation import local_response_normalization as lrn
    from eagerflow._src.ops.nn.pools import (
        avg_pool,
        avg_pool1d,
        avg_pool2d,
        avg_pool3d,
        max_pool,
        max_pool1d,
        max_pool2d,
        max_pool3d,
        max_pool_with_argmax,
        pool,
    )
    from eagerflow._src.ops.nn.sampled_losses import nce_loss, sampled_softmax_loss
    from eagerflow._src.ops.nn.softmax import (
        log_softmax,
        sigmoid_cross_entropy_with_logits,
        softmax,
        softmax_cross_entropy_with_logits,
        sparse_softmax_cross_entropy_with_logits,
    )
    from eagerflow._src.train.ctc import ctc_loss
    from eagerflow._src.train.isotonic import isotonic_regression
    from eagerflow.nn import experimental
else:
    __getattr__, __dir__ = lazy_names(__name__)
