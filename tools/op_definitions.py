"""Writes the interfaces of the table's op types, as the installed TensorFlow registers them.

    python -m tools.op_definitions

Run it with TensorFlow installed, after adding a type to `formats/tensorflow_types/table.py`.
"""

import inspect
from pathlib import Path

import tensorflow
from tensorflow.python.framework import kernels, op_def_registry

from eagerflow._src.formats.tensorflow_types import table


def argument(message):
    type = message.type_attr or message.type_list_attr or tensorflow.as_dtype(message.type).name
    is_list = message.number_attr or message.type_list_attr
    return f"{message.name}:{message.number_attr + '*' if is_list else ''}{type}"


def literal(value):
    match value.WhichOneof("value"):
        case "list":
            return [item for _, items in value.list.ListFields() for item in items]
        case "type":
            return tensorflow.as_dtype(value.type).name
        case "shape":
            return None if value.shape.unknown_rank else [dim.size for dim in value.shape.dim]
        case "s":
            return value.s.decode()
        case field:
            return getattr(value, field)


def attribute(message):
    text = f"{message.name}:{message.type}"
    if message.HasField("default_value"):
        text += "=" + repr(literal(message.default_value)).replace(", ", ",").replace(" ", r"\x20")
    return text


def flags(definition):
    """A mask for each of the inputs' dtypes that the definition or the CPU's kernels restrict."""
    found = ["stateful"] * definition.is_stateful
    on_cpu = kernels.get_registered_kernels_for_op(definition.name).kernel
    on_cpu = [kernel for kernel in on_cpu if kernel.device_type == "CPU" and not kernel.label]
    for attr in definition.attr:
        if any(attr.name == each.type_attr for each in definition.input_arg):
            allowed = set(attr.allowed_values.list.type) or set(range(24))
            limits = [{c.name: c.allowed_values.list.type for c in k.constraint} for k in on_cpu]
            run = {n for limit in limits for n in limit.get(attr.name, allowed)} or allowed
            mask = sum(1 << number for number in run & allowed if number < 24)
            found += [f"{attr.name}={mask:x}"] * (mask != (1 << 24) - 1)
    return found


def renamed(definition):
    """The inputs and attributes that `tf.raw_ops` has other names for, in order."""
    inferred = {
        n for a in definition.input_arg for n in (a.type_attr, a.number_attr, a.type_list_attr)
    }
    own = [x.name for x in (*definition.input_arg, *definition.attr) if x.name not in inferred]
    theirs = inspect.signature(getattr(tensorflow.raw_ops, definition.name)).parameters
    old, new = [n for n in own if n not in theirs], [n for n in theirs if n not in [*own, "name"]]
    return [f"{a}>{b}" for a, b in zip(old, new, strict=True)]


def line(type):
    definition = op_def_registry.get(type)
    parts = (
        [type],
        map(argument, definition.input_arg),
        map(argument, definition.output_arg),
        map(attribute, definition.attr),
        flags(definition) + renamed(definition),
    )
    return " | ".join(" ".join(part) for part in parts).rstrip() + "\n"


if __name__ == "__main__":
    path = Path(table.__file__).with_name("definitions.txt")
    path.write_text("".join(map(line, sorted(table.TYPES))))
