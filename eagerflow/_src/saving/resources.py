"""`TrackableResource`: an object around a handle that `raw_ops` made."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from eagerflow._src.core.devices import device as on_device
from eagerflow._src.core.scopes import init_scope


class TrackableResource:
    """A subclass has `_create_resource`, and may have `_initialize` and `_destroy_resource`.

    A handle that is a variable is saved with its value, so loading runs none of these methods.
    """

    def __init__(self, device: str = "") -> None:
        self._resource_device = device
        self._resource_handle: Any = None

    def _create_resource(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _create_resource")

    def _initialize(self) -> None:
        """Override this to give the resource its contents."""

    def _destroy_resource(self) -> None:
        """Override this to release the resource when this object is collected."""

    @property
    def resource_handle(self) -> Any:
        """It is made on first use."""
        if self._resource_handle is None:
            with init_scope(), on_device(self._resource_device):
                self._resource_handle = self._create_resource()
        return self._resource_handle

    def _checkpoint_children(self) -> dict[str, Any]:
        return {"resource_handle": self.resource_handle}

    def __del__(self) -> None:
        if vars(self).get("_resource_handle") is not None:
            with suppress(Exception), init_scope():  # Python may be shutting down.
                self._destroy_resource()
