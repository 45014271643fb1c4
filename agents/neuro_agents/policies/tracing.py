"""Tracing a torch module into a `Graph`, which the fused rollout can run.

`make_fx` records the module's basic (ATen) operations for one observation. An interpreter then runs these on symbols.
"""

import operator
import warnings
from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from neuro_agents.policies.graph_builder import GraphBuilder, Symbol, UntraceableError
from neuro_envs import UsageError
from neuro_envs.core.graph import Graph, Head, Node

Forward = Callable[[dict[str, torch.Tensor], torch.Tensor, torch.Tensor | None], tuple[torch.Tensor, Any]]
"""`(parameters, inputs, state) -> (outputs, next state)`, for a batch."""

# Operations that only move numbers about.
MOVES = {
    *("view", "_unsafe_view", "reshape", "squeeze", "unsqueeze", "expand", "t", "transpose", "permute", "alias"),
    *("detach", "clone", "select", "slice", "index", "index_select", "split", "unsafe_split", "split_with_sizes"),
    *("unbind", "flip", "roll", "repeat", "cat", "stack"),
}
# Operations that look only at a tensor's shape.
CREATORS = {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones", "new_full", "new_empty"}


def trace(
    forward: Forward, shapes: Mapping[str, tuple[int, ...]], shape: tuple[int, ...], state_size: int, head: Head
) -> Graph:
    """The graph for observations of `shape`. Its weights are the tensors of `shapes`, in that order."""
    builder = GraphBuilder(sum(map(prod, shapes.values())))
    symbols = [Symbol(builder, builder.add(Node("input", prod(shape))).ids.reshape(1, *shape))]
    if state_size:
        symbols.append(Symbol(builder, builder.add(Node("state", state_size)).ids[None]))
    ids = torch.arange(sum(map(prod, shapes.values()))).split([prod(each) for each in shapes.values()])
    weights = [Symbol(builder, part.reshape(each)) for part, each in zip(ids, shapes.values(), strict=True)]

    def flat_forward(*tensors: torch.Tensor) -> tuple[torch.Tensor, Any]:
        parameters = dict(zip(shapes, tensors, strict=False))
        return forward(parameters, tensors[len(shapes)], tensors[-1] if state_size else None)

    recorded = _record(flat_forward, [torch.ones(symbol.ids.shape) for symbol in (*weights, *symbols)])
    outputs, next_state = _SymbolicInterpreter(recorded, builder).run(*weights, *symbols)
    try:
        return builder.finish(outputs, head, next_state)
    except UsageError as error:
        raise UntraceableError(str(error)) from None


def _record(function: Callable[..., Any], examples: list[torch.Tensor]) -> fx.GraphModule:
    # oneDNN would record an LSTM as one opaque operation.
    with torch.no_grad(), warnings.catch_warnings(action="ignore"), torch.backends.mkldnn.flags(enabled=False):
        try:
            return make_fx(lambda tensors: function(*tensors))(examples)
        except Exception as error:  # the module may do anything
            is_branch = "_local_scalar_dense" in str(error) or "data-dependent" in str(error)
            cause = "Python code that reads a tensor's value" if is_branch else str(error).partition("\n")[0]
            raise UntraceableError(cause) from None


class _SymbolicInterpreter(fx.Interpreter):
    def __init__(self, recorded: fx.GraphModule, builder: GraphBuilder) -> None:
        super().__init__(recorded)
        self.extra_traceback = False
        self._builder = builder

    def run(self, *symbols: Any) -> Any:  # type: ignore[override]
        return super().run(list(symbols))

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is operator.getitem:
            return args[0][args[1]]
        name = target.overloadpacket.__name__
        if torch.Tag.nondeterministic_seeded in target.tags:
            raise UntraceableError(f"{name}, which is random")
        arguments = [
            item for value in (*args, *kwargs.values()) for item in (value if isinstance(value, list) else [value])
        ]
        if not any(isinstance(item, Symbol) for item in arguments):
            return target(*args, **kwargs)  # constant folding
        if name in CREATORS:
            return target(torch.zeros(args[0].ids.shape), *args[1:], **kwargs)
        name = name.removesuffix("_")  # in place or not
        if name in MOVES and not any(
            isinstance(item, Symbol) for item in arguments[len(args[0]) if name in ("cat", "stack") else 1 :]
        ):
            return self._moved(getattr(torch.ops.aten, name), *args, **kwargs)
        if name not in FORMULAS:
            raise UntraceableError(name)
        try:
            return FORMULAS[name](*args, **kwargs)
        except (TypeError, AttributeError):  # a form of it that the formula lacks
            raise UntraceableError(f"this use of {name}") from None

    def _moved(self, move: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        builder = self._builder
        ids = list(map(builder.ids_of, tensors)) if isinstance(tensors, list) else tensors.ids.contiguous()
        result = move(ids, *args, **kwargs)
        return [Symbol(builder, part) for part in result] if isinstance(result, list) else Symbol(builder, result)


def _product(left: Any, right: Any, bias: Any = None) -> Symbol:
    """`left @ right + bias`, where one side is a matrix of weights and the other a single vector."""
    builder = next(side.builder for side in (left, right, bias) if isinstance(side, Symbol))
    left_ids = builder.ids_of(left)
    right_ids = builder.ids_of(right)
    shape = (*left_ids.shape[:-1], *right_ids.shape[1:])
    if left_ids.numel() == left_ids.shape[-1] and right_ids.ndim == 2:
        vector, matrix = left_ids, right_ids.T
    elif right_ids.numel() == len(right_ids):
        vector, matrix = right_ids, left_ids.reshape(-1, len(right_ids))
    else:
        raise UntraceableError("a linear layer on several rows of one observation")
    bias_ids = None if bias is None else builder.ids_of(bias).reshape(-1)
    return Symbol(builder, builder.linear(vector.reshape(-1), matrix, bias_ids).ids.reshape(shape))


def _check_whole(x: Symbol, dims: Any, name: str) -> None:
    """Compiled code reduces only over a whole vector."""
    if dims is not None and prod(x.ids.shape[dim] for dim in dims) != x.ids.numel():
        raise UntraceableError(f"{name} over a part of a tensor")


def _reduced(x: Symbol, dims: Any, keepdim: bool, scale: float) -> Symbol:
    _check_whole(x, dims, "a sum")
    return Symbol(x.builder, x.total(scale).ids.reshape(x.ids.sum(dims, keepdim=keepdim).shape))


def _normalised(
    x: Symbol, mean: Any, variance: Any, weight: Any, bias: Any, epsilon: float
) -> tuple[Symbol, None, None]:
    scaled = (x - mean) * (1 / (variance + epsilon).sqrt())
    scaled = scaled if weight is None else scaled * weight
    return scaled if bias is None else scaled + bias, None, None


def _layer_norm(x: Symbol, shape: list[int], weight: Any, bias: Any, epsilon: float) -> tuple[Symbol, None, None]:
    _check_whole(x, range(-len(shape), 0), "layer_norm")
    mean = x.total(1 / x.ids.numel())
    variance = ((x - mean) * (x - mean)).total(1 / x.ids.numel())
    return _normalised(x, mean, variance, weight, bias, epsilon)


def _batch_norm(
    x: Symbol, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, momentum: float, epsilon: float
) -> tuple[Symbol, None, None]:
    if training or x.ids.ndim != 2:
        raise UntraceableError("batch_norm that is not frozen, or is on more than a vector")
    return _normalised(x, mean, variance, weight, bias, epsilon)


def _below_largest(x: Symbol, dim: int) -> Symbol:
    """Shifted so that no exponential overflows."""
    _check_whole(x, [dim], "softmax")
    return x - x.builder.add(Node("largest", 1, (x.builder.node_for(x.ids),)))


def _softmax(x: Symbol, dim: int, half_to_float: bool) -> Symbol:
    exponentials = _below_largest(x, dim).apply("exp")
    return exponentials * (1 / exponentials.total())


def _log_softmax(x: Symbol, dim: int, half_to_float: bool) -> Symbol:
    shifted = _below_largest(x, dim)
    return shifted - shifted.apply("exp").total().apply("log")


def _clamp(x: Symbol, low: Any = None, high: Any = None) -> Symbol:
    x = x if low is None else x.apply("maximum", low)
    return x if high is None else x.apply("minimum", high)


def _abs(x: Symbol) -> Symbol:
    return x.apply("maximum", x * -1)


def _leaky_relu(x: Symbol, slope: Any = 0.01) -> Symbol:
    return x.apply("relu") + x.apply("minimum", 0) * slope


def _elu(x: Symbol, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Symbol:
    if alpha == input_scale == 1:
        return x.apply("elu") * scale
    return (x.apply("relu") + (x.apply("minimum", 0) * input_scale).apply("elu") * alpha) * scale


def _gelu(x: Symbol, approximate: str = "none") -> Symbol:
    if approximate == "none":
        return x.apply("gelu")
    return x * ((x + x * x * x * 0.044715) * (8 / torch.pi) ** 0.5).apply("sigmoid")


def _softplus(x: Symbol, beta: float = 1, threshold: float = 20) -> Symbol:
    scaled = x * beta
    return (scaled.apply("relu") + ((_abs(scaled) * -1).apply("exp") + 1).apply("log")) / beta


def _hardsigmoid(x: Symbol) -> Symbol:
    return _clamp(x / 6 + 0.5, 0, 1)


def _power(x: Symbol, exponent: float) -> Symbol:
    if exponent not in (0.5, 2, 3):
        raise UntraceableError(f"the power {exponent}")
    return x.sqrt() if exponent == 0.5 else x * x if exponent == 2 else x * x * x


def _as_float(x: Symbol, dtype: torch.dtype = torch.float32, **options: Any) -> Symbol:
    if dtype != torch.float32:
        raise UntraceableError(f"a cast to {dtype}")
    return x


def _elementwise(operation: str) -> Callable[..., Symbol]:
    def apply(*operands: Any) -> Symbol:
        builder = next(operand.builder for operand in operands if isinstance(operand, Symbol))
        return builder.elementwise(operation, *operands)

    return apply


FORMULAS: dict[str, Callable[..., Any]] = {
    **{name: _elementwise(name) for name in ("relu", "tanh", "sigmoid", "exp", "log", "sqrt", "maximum", "minimum")},
    "add": lambda a, b, alpha=1: a + b * alpha,
    "sub": lambda a, b, alpha=1: a - b * alpha,
    "rsub": lambda a, b: b - a,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": lambda x: x * -1,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "pow": _power,
    "abs": _abs,
    "clamp": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "sum": lambda x, dims=None, keepdim=False: _reduced(x, dims, keepdim, 1),
    "mean": lambda x, dims=None, keepdim=False: _reduced(x, dims, keepdim, 1 / x.ids.numel()),
    "mm": _product,
    "mv": _product,
    "addmm": lambda bias, left, right: _product(left, right, bias),
    "native_layer_norm": _layer_norm,
    "native_batch_norm": _batch_norm,
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x: x * _hardsigmoid(x),
    "leaky_relu": _leaky_relu,
    "_prelu_kernel": _leaky_relu,
    "elu": _elu,
    "celu": lambda x, alpha=1: _elu(x, alpha, 1, 1 / alpha),
    "gelu": _gelu,
    "silu": lambda x: x * x.apply("sigmoid"),
    "softplus": _softplus,
    "mish": lambda x: x * _softplus(x).apply("tanh"),
    "_softmax": _softmax,
    "_log_softmax": _log_softmax,
    "_to_copy": _as_float,
}
"""Each ATen operation that compiled code can run, in terms of the graph's own."""
