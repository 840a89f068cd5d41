"""TensorFlow's protobuf messages as classes: `protos.Example`, `protos.Summary.Value` and so on.

Importing this module is free. The first name that is asked for loads protobuf and builds the
messages of `schema`, in a private pool, so that TensorFlow and TensorBoard can share the process.
"""

from __future__ import annotations

import functools
import re
import threading
from typing import Any

from eagerflow._src.core.errors import DataLossError
from eagerflow._src.formats.schema import ENUMS, MESSAGES

_PACKAGE = "tensorflow"
_FIELD = re.compile(r"(\w+)=(\d+):(?:(\w+)>)?([\w.]+)(\*)?(?:\|(\w+))?")
_BUILDING = threading.Lock()


def _add_field(message: Any, name: str, number: int, type_name: str) -> Any:
    field = message.field.add(name=name, number=number, label="LABEL_OPTIONAL")
    if type_name.islower():
        field.type = field.Type.Value(f"TYPE_{type_name.upper()}")
    else:
        field.type = field.TYPE_ENUM if type_name in ENUMS else field.TYPE_MESSAGE
        field.type_name = f".{_PACKAGE}.{type_name}"
    return field


def _add_fields(message: Any, path: str) -> None:
    groups: list[str] = []
    for name, number, key_type, type_name, repeats, group in _FIELD.findall(MESSAGES[path]):
        if key_type:
            entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
            entry.options.map_entry = True
            _add_field(entry, "key", 1, key_type)
            _add_field(entry, "value", 2, type_name)
            type_name = f"{path}.{entry.name}"
        field = _add_field(message, name, int(number), type_name)
        if repeats or key_type:
            field.label = field.LABEL_REPEATED
        if group:
            if group not in groups:
                groups.append(group)
                message.oneof_decl.add(name=group)
            field.oneof_index = groups.index(group)


@functools.cache
def _classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="tf.proto", package=_PACKAGE, syntax="proto3")
    declared: dict[str, Any] = {"": file}
    for path in MESSAGES:
        parent, _, name = path.rpartition(".")
        siblings = declared[parent].nested_type if parent else file.message_type
        declared[path] = siblings.add(name=name)
        _add_fields(declared[path], path)
    for path, values in ENUMS.items():
        parent, _, name = path.rpartition(".")
        enum = declared[parent].enum_type.add(name=name)
        for value in values.split():
            label, number = value.split("=")
            enum.value.add(name=label, number=int(number))
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    classes = {
        path: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{_PACKAGE}.{path}"))
        for path in MESSAGES
    }
    for path, cls in classes.items():
        parent, _, name = path.rpartition(".")
        cls.__module__, cls.__qualname__ = __name__, path
        if parent:
            setattr(classes[parent], name, cls)
    return classes


def __getattr__(name: str) -> Any:
    if name not in MESSAGES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with _BUILDING:
        globals()[name] = _classes()[name]
    return globals()[name]


def parse(message_class: Any, data: bytes, source: str) -> Any:
    """Decode a message. Bad bytes raise `DataLossError`, which names their `source`."""
    from google.protobuf.message import DecodeError

    try:
        return message_class.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise DataLossError(f"{source} is not a valid {message_class.__name__}.") from None


def parse_text(message_class: Any, data: bytes, source: str) -> Any:
    """As `parse`, for the text format."""
    from google.protobuf import text_format

    try:
        return text_format.Parse(data.decode(), message_class(), allow_unknown_field=True)
    except (text_format.ParseError, UnicodeDecodeError, RecursionError):
        raise DataLossError(f"{source} is not a valid {message_class.__name__}.") from None
