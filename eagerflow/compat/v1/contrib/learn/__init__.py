"""`contrib.learn`: only its vocabularies."""

from typing import TYPE_CHECKING

from eagerflow._src.namespaces import lazy_names

if TYPE_CHECKING:
    from eagerflow.compat.v1.contrib.learn import preprocessing
else:
    __getattr__, __dir__ = lazy_names(__name__)
