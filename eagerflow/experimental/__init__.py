"""`tf.experimental`."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.einops_backend import register_with_einops
    from eagerflow._src.data.iterator import Optional
    from eagerflow._src.ops.composites.dispatching import (
        dispatch_for_api,
        dispatch_for_binary_elementwise_apis,
        dispatch_for_unary_elementwise_apis,
        unregister_dispatch_for,
    )
    from eagerflow._src.ops.composites.extension_types import (
        BatchableExtensionType,
        ExtensionType,
        ExtensionTypeSpec,
    )
    from eagerflow._src.ops.ragged.row_partition import RowPartition
    from eagerflow._src.ops.ragged.structured import StructuredTensor
    from eagerflow.experimental import dlpack, idx, numpy
else:
    __getattr__, __dir__ = lazy_names(__name__)
