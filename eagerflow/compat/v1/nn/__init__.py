"""`compat.v1.nn`."""

from eagerflow.compat.namespaces import forwarding as _forwarding
from eagerflow.compat.v1.nn.ctc import ctc_loss
from eagerflow.compat.v1.nn.spellings import (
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
    fused_batch_norm,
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

_MOVED = """
    compat.v1.nn.rnn.bidirectional_dynamic_rnn compat.v1.nn.rnn.dynamic_rnn
    compat.v1.nn.rnn.static_bidirectional_rnn compat.v1.nn.rnn.static_rnn
    random.log_uniform_candidate_sampler random.uniform_candidate_sampler
    ctc_beam_search_decoder=ops.nn.ctc_decoders.beam_search ctc_loss_v2=nn.ctc_loss
    ctc_beam_search_decoder_v2=nn.ctc_beam_search_decoder
    compat.v1.spellings.top_k avg_pool_v2=nn.avg_pool max_pool_v2=nn.max_pool
"""
__getattr__, __dir__ = _forwarding(__name__, "eagerflow.nn", _MOVED)
