"""`contrib.slim.utils`."""

from eagerflow._src.compat.v1.contrib.arg_scopes import (
    collect_named_outputs,
    convert_collection_to_dict,
)
