"""`tf.random`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.ops.nn.candidates import (
        all_candidate_sampler,
        fixed_unigram_candidate_sampler,
        log_uniform_candidate_sampler,
        uniform_candidate_sampler,
    )
    from eagerflow._src.ops.random.draws import (
        categorical,
        gamma,
        normal,
        poisson,
        shuffle,
        truncated_normal,
        uniform,
    )
    from eagerflow._src.ops.random.generator import (
        Generator,
        create_rng_state,
        get_global_generator,
        set_global_generator,
    )
    from eagerflow._src.ops.random.stateless import (
        Algorithm,
        fold_in,
        split,
        stateless_binomial,
        stateless_categorical,
        stateless_gamma,
        stateless_normal,
        stateless_parameterized_truncated_normal,
        stateless_poisson,
        stateless_truncated_normal,
        stateless_uniform,
    )
    from eagerflow._src.ops.random.streams import set_seed
    from eagerflow.random import experimental
else:
    __getattr__, __dir__ = lazy_names(__name__)
