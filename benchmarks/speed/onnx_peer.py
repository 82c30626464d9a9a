"""Our networks as ONNX graphs in float32, folded into the fewest operators."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

from edge_agent.kernels import Floats
from edge_agent.networks.elman import Elman
from edge_agent.networks.rbf import Rbf


class Graph:
    """Its buffers are bound beforehand, which is the quickest way to call ONNX Runtime."""

    def __init__(
        self,
        nodes: Sequence[NodeProto],
        weights: Mapping[str, Floats],
        inputs: Mapping[str, tuple[int, int]],
        outputs: Mapping[str, tuple[int, int]],
    ) -> None:
        ends = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in shapes.items()]
            for shapes in (inputs, outputs)
        )
        constants = [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()]
        graph = helper.make_graph(nodes, "network", *ends, constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        self.buffers = {name: np.zeros(shape, np.float32) for name, shape in {**inputs, **outputs}.items()}
        binding = session.io_binding()
        for names, bind in ((inputs, binding.bind_input), (outputs, binding.bind_output)):
            for name in names:
                bind(name, "cpu", 0, np.float32, self.buffers[name].shape, self.buffers[name].ctypes.data)
        self.run: Callable[[], None] = partial(session.run_with_iobinding, binding)


def rbf_graph(network: Rbf, rows: int) -> Graph:
    """The exponent is a quadratic in x, so it is one matrix product of [x, x²]."""
    sharpness = 0.5 / network.spreads**2
    linear = 2 * (network.centres * network.scales).T * sharpness
    weights = {
        "quadratic": np.vstack([linear, -np.outer(network.scales**2, sharpness)]),
        "constant": -sharpness * (network.centres**2).sum(axis=1),
        "w": network.weights[np.newaxis],
    }
    nodes = [
        helper.make_node("Mul", ["x", "x"], ["squares"]),
        helper.make_node("Concat", ["x", "squares"], ["powers"], axis=1),
        helper.make_node("Gemm", ["powers", "quadratic", "constant"], ["exponents"]),
        helper.make_node("Exp", ["exponents"], ["hidden"]),
        helper.make_node("Gemm", ["w", "hidden"], ["y"], transB=1),
    ]
    return Graph(nodes, weights, {"x": (rows, network.features)}, {"y": (1, rows)})


def elman_graph(network: Elman) -> Graph:
    """`x` is the inputs followed by the context, and `y` the estimate followed by the next context."""
    count, retention = network.biases.size, network.retention
    from_context = np.column_stack([network.context_weights, np.diag(retention)])
    weights = {
        "inner": np.vstack([network.from_inputs, network.from_context]),
        "b": network.biases,
        "from_hidden": np.column_stack([network.hidden_weights, np.diag(1 - retention)]),
        "from_x": np.vstack([np.zeros((network.features, count + 1)), from_context]),
    }
    nodes = [
        helper.make_node("Gemm", ["x", "inner", "b"], ["sums"]),
        helper.make_node("Tanh", ["sums"], ["hidden"]),
        helper.make_node("MatMul", ["x", "from_x"], ["carried"]),
        helper.make_node("Gemm", ["hidden", "from_hidden", "carried"], ["y"]),
    ]
    return Graph(nodes, weights, {"x": (1, network.features + count)}, {"y": (1, count + 1)})
