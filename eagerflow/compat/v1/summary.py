"""`compat.v1.summary`: ops that give serialised `Summary` messages, and their writer."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow._src.compat.v1.summary import (
        FileWriter,
        audio,
        histogram,
        image,
        merge,
        merge_all,
        scalar,
        summary_iterator,
        text,
    )
else:
    __getattr__, __dir__ = lazy_names(__name__)
