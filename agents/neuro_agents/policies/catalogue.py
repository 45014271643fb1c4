"""From a description or a task to a policy. Torch loads only for the architectures that need it."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from math import prod
from typing import Annotated, Any, Literal

from pydantic import Field

from neuro_agents.common.checked import checked, parse
from neuro_agents.policies.base import Policy
from neuro_agents.policies.dense import DensePolicy
from neuro_agents.policies.graph_policy import GraphArchitecture, GraphPolicy
from neuro_agents.task import Task
from neuro_envs import UsageError
from neuro_envs.core.graph import MAX_WEIGHTS, MAX_WIDTH
from neuro_envs.core.network import MAX_LAYERS, Activation, Network
from neuro_envs.errors import check_choice, check_int
from neuro_envs.kit import Layout

Size = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Hidden = Annotated[tuple[Size, ...], Field(max_length=MAX_LAYERS - 1)]
Convolutions = Annotated[tuple[tuple[Size, Size, Size], ...], Field(max_length=MAX_LAYERS)]
Filters = Annotated[int, Field(ge=1, le=512)]
Depth = Annotated[int, Field(ge=1, le=40)]
Recurrent = Literal["elman", "gru"]
VIEW_CELLS = 16  # the default convolution shrinks an image until its shorter side has at most this many


@checked
class ImageArchitecture:
    shape: tuple[Size, Size, Size]
    convolutions: Convolutions
    hidden: Hidden
    outputs: Size
    activation: Activation


@checked
class RecurrentArchitecture:
    inputs: Size
    hidden: Annotated[Hidden, Field(min_length=1)]
    outputs: Size
    activation: Activation
    recurrent: Recurrent


@checked
class TableArchitecture:
    cells: Annotated[int, Field(ge=1, le=16)]
    marks: Annotated[int, Field(ge=2, le=4)]


@checked
class BoardArchitecture:
    planes: Size
    layout: Layout
    filters: Filters
    depth: Depth


def _module_policy(kind: str, architecture: Any, build: Callable[..., Any]) -> Policy:
    """A module of ours. Its weights start at zero, as a dense policy's do, whatever torch's seed is."""
    import torch

    from neuro_agents.policies.modules import ModulePolicy

    with torch.device("meta"):  # no memory yet: the sizes may come from a damaged file
        module = build(**asdict(architecture))
    check_int("the number of weights", sum(tensor.numel() for tensor in module.parameters()), 1, MAX_WEIGHTS)
    module.to_empty(device="cpu")
    for tensor in module.state_dict().values():
        tensor.zero_()
    return ModulePolicy(module, {"kind": kind, **asdict(architecture)})


def _dense(values: dict[str, Any]) -> Policy:
    if values.get("head") == "either":  # its name in format 1
        values = values | {"head": "binary"}
    return DensePolicy(parse(Network, values, "architecture"))


def _image(values: dict[str, Any]) -> Policy:
    from neuro_agents.policies.networks import ImageNetwork

    return _module_policy("image", parse(ImageArchitecture, values, "architecture"), ImageNetwork)


def _recurrent(values: dict[str, Any]) -> Policy:
    from neuro_agents.policies.networks import RecurrentNetwork

    return _module_policy("recurrent", parse(RecurrentArchitecture, values, "architecture"), RecurrentNetwork)


def _graph(values: dict[str, Any]) -> Policy:
    return GraphPolicy(parse(GraphArchitecture, values, "architecture"))


def _table(values: dict[str, Any]) -> Policy:
    from neuro_agents.policies.networks import Table

    return _module_policy("table", parse(TableArchitecture, values, "architecture"), Table)


def _convolutional(values: dict[str, Any]) -> Policy:
    from neuro_agents.policies.boards import ConvolutionalNetwork

    return _module_policy("convolutional", parse(BoardArchitecture, values, "architecture"), ConvolutionalNetwork)


def _policy_value(values: dict[str, Any]) -> Policy:
    from neuro_agents.policies.boards import PolicyValueNetwork

    return _module_policy("policy-value", parse(BoardArchitecture, values, "architecture"), PolicyValueNetwork)


def _message_passing(values: dict[str, Any]) -> Policy:
    from neuro_agents.policies.message_passing import GraphNetwork

    return _module_policy("message-passing", parse(BoardArchitecture, values, "architecture"), GraphNetwork)


KINDS = {
    "dense": _dense,
    "image": _image,
    "recurrent": _recurrent,
    "graph": _graph,
    "table": _table,
    "convolutional": _convolutional,
    "policy-value": _policy_value,
    "message-passing": _message_passing,
}


def policy_from(description: Mapping[str, Any], module: Any = None) -> Policy:
    """The policy that `describe` gave this for. A caller's own architecture needs their `module`."""
    values = dict(description)
    kind = check_choice("the architecture's kind", values.pop("kind", None), [*KINDS, "custom"])
    if module is not None:
        from neuro_agents.policies.modules import ModulePolicy

        return ModulePolicy(module)
    if kind == "custom" and "graph" in values:
        return _graph(dict(description))
    if kind == "custom":
        raise UsageError(f"it holds the weights of a {values.get('name')}: load it with na.load(path, module=...)")
    return KINDS[kind](values)


def default_policy(
    task: Task,
    hidden: tuple[int, ...],
    activation: Activation,
    convolutions: Convolutions | None = None,
    outputs: int | None = None,
    recurrent: Recurrent | None = None,
) -> Policy:
    """An action scorer where the task has features for each action, convolutions on images, else an MLP."""
    if recurrent:
        if task.per_action or not hidden:
            raise UsageError(
                "a recurrent network needs a hidden layer, and an observation of the whole position rather than "
                "a row for each action: choose one with --env-arg observation=..."
            )
        layers = {"inputs": prod(task.shape), "hidden": hidden, "outputs": task.outputs}
        return _recurrent(layers | {"activation": activation, "recurrent": recurrent})
    if task.per_action:
        return DensePolicy(Network((task.shape[1], *hidden, 1), activation, "scorer"))
    if not task.is_image:
        return DensePolicy(Network((prod(task.shape), *hidden, outputs or task.outputs), activation))
    if convolutions is None:
        cell = -(-sorted(task.shape)[1] // VIEW_CELLS)
        convolutions = ((2, cell, cell),) if cell > 1 else ()
    sizes = {"shape": task.shape, "convolutions": convolutions, "hidden": hidden, "outputs": outputs or task.outputs}
    return _image(sizes | {"activation": activation})
