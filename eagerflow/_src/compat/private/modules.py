"""The private modules that can be imported under the alias, and those that hold their names."""

_V1, _HERE = "eagerflow.compat.v1", "eagerflow._src.compat.private"
_INSIDE_TENSORFLOW = {
    # For tutorials.
    f"{_HERE}.ops": """python.framework.constant_op python.framework.ops python.ops.array_ops
        python.ops.clip_ops python.ops.control_flow_ops python.ops.init_ops python.ops.math_ops
        python.ops.random_ops python.ops.state_ops python.ops.variable_scope""",
    f"{_V1}.examples.tutorials.mnist.input_data": "contrib.learn.python.learn.datasets.mnist",
    f"{_V1}.flags": "python.platform.flags",
    f"{_V1}.gfile": "python.platform.gfile",
    f"{_V1}.graph_util": "python.framework.graph_util",
    f"{_V1}.nn": "python.ops.nn python.ops.nn_ops python.ops.rnn",
    f"{_V1}.nn.rnn_cell": "python.ops.rnn_cell",
    "eagerflow.dtypes": "python.framework.dtypes",
    "eagerflow.summary.projector": "contrib.tensorboard.plugins.projector",
    # For TensorFlow Probability and GPflow.
    f"{_HERE}.autograph": " ".join(
        f"python.autograph.{name}"
        for name in """converters.break_statements converters.continue_statements
        converters.return_statements core.converter pyct.anno pyct.common_transformers.anf
        pyct.inspect_utils pyct.loader pyct.naming pyct.parser pyct.qual_names
        pyct.static_analysis.activity pyct.templates pyct.transformer""".split()  # noqa: SIM905
    ),
    f"{_HERE}.composites": """python.data.ops.iterator_ops
        python.framework.composite_tensor python.framework.tensor_spec
        python.framework.type_spec python.framework.type_spec_registry
        python.ops.linalg.linear_operator python.ops.resource_variable_ops
        python.trackable.data_structures python.util.object_identity python.util.variable_utils""",
    f"{_HERE}.deprecation": "python.util.deprecation",
    f"{_HERE}.framework": """python.eager.context python.framework.tensor_shape
        python.framework.tensor_util python.ops.control_flow_case python.ops.control_flow_util
        python.ops.parallel_for.control_flow_ops""",
    f"{_HERE}.inspection": "python.util.tf_inspect",
    f"{_HERE}.raw_ops": "compat.v2.raw_ops",
    f"{_HERE}.nest": "python.util.nest",
    "eagerflow._src.ops.linalg.operators.algebra": "python.ops.linalg.linear_operator_addition",
}
MODULES = {
    **{
        f"tensorflow.{name}": home
        for home, names in _INSIDE_TENSORFLOW.items()
        for name in names.split()
    },
    "tf_keras": f"{_HERE}.tf_keras",
    "tf_keras.api._v1.keras": f"{_HERE}.tf_keras",
    "tf_keras.api._v1.keras.__internal__.legacy.layers": f"{_V1}.layers",
}
