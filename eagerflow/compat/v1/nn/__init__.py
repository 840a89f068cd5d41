"""`compat.v1.nn`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.nn.ctc import ctc_loss
    from eagerflow._src.compat.v1.nn.rnn import (
        bidirectional_dynamic_rnn,
        dynamic_rnn,
        static_bidirectional_rnn,
        static_rnn,
    )
    from eagerflow._src.compat.v1.nn.spellings import (
        avg_pool,
        conv1d,
        conv2d,
        conv2d_backprop_filter,
        conv2d_backprop_input,
        conv2d_transpose,
        conv3d,
        convolution,
        depthwise_conv2d,
        dropout,
        embedding_lookup,
        in_top_k,
        l2_normalize,
        log_softmax,
        max_pool,
        moments,
        nce_loss,
        pool,
        relu_layer,
        sampled_softmax_loss,
        separable_conv2d,
        softmax,
        softmax_cross_entropy_with_logits,
        softmax_cross_entropy_with_logits_v2,
        weighted_cross_entropy_with_logits,
        xw_plus_b,
    )
    from eagerflow._src.compat.v1.spellings import top_k
    from eagerflow._src.ops.nn.ctc_decoders import beam_search as ctc_beam_search_decoder
    from eagerflow._src.ops.nn.normalisation import fused_batch_norm
    from eagerflow.compat.v1.nn import rnn_cell
    from eagerflow.nn import avg_pool as avg_pool_v2
    from eagerflow.nn import ctc_beam_search_decoder as ctc_beam_search_decoder_v2
    from eagerflow.nn import ctc_loss as ctc_loss_v2
    from eagerflow.nn import max_pool as max_pool_v2
    from eagerflow.random import log_uniform_candidate_sampler, uniform_candidate_sampler

__getattr__, __dir__ = lazy_names(__name__, "eagerflow.nn")
