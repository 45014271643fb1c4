"""Options and output that several commands share."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

import typer

Env = Annotated[str, typer.Argument(metavar="ENV", help="A short name, such as jump-runner-3, or a Gymnasium id.")]
Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A run's folder, a model file, or a shipped model. NAME@SECONDS sets its time to think."
    ),
]
OtherEnv = Annotated[str | None, typer.Option("--env", help="Play this environment instead of the model's own.")]
EnvArgs = Annotated[
    list[str] | None,
    typer.Option("--env-arg", metavar="NAME=VALUE", help="An option of the environment, such as rows=5."),
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any setting, such as crossover=sbx.")
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same episodes.")]
Device = Annotated[str, typer.Option(help="auto, cpu or cuda.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
TensorBoard = Annotated[bool, typer.Option("--tensorboard", help="Also log to TensorBoard, in the run's folder.")]
Force = Annotated[bool, typer.Option("--force", help="Overwrite the output file.")]
Generations = Annotated[int | None, typer.Option(help="Stop after this many generations in all.")]
TimeLimit = Annotated[float | None, typer.Option(help="Stop after this many seconds of training in all.")]
Workers = Annotated[
    int | None, typer.Option(help="Spread the work over this many Ray workers, each with a core or a GPU.")
]
RayAddress = Annotated[
    str | None, typer.Option(help="HOST:PORT of a Ray cluster, or auto. By default all of it works.")
]


def pairs(items: list[str] | None) -> dict[str, Any]:
    """NAME=VALUE items. A value is JSON, `none`, a list with commas, or else text."""
    values = {}
    for item in items or ():
        name, equals, text = item.partition("=")
        if not (name and equals):
            raise typer.BadParameter(f"{item!r} is not of the form NAME=VALUE")
        values[re.sub(r"-(?=[^.]*$)", "_", name)] = value_of(text)
    return values


def value_of(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads({"none": "null", "true": "true", "false": "false"}.get(text.lower(), text))
    return [value_of(part.strip()) for part in text.split(",")] if "," in text else text


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def merged(arguments: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Keywords for a call that takes its settings beside its arguments."""
    for name in settings.keys() & {*arguments, "env", "algo", "policy"}:
        raise typer.BadParameter(f"{name} is not a setting for --set")
    return arguments | settings


def env_options(env: str, env_args: list[str] | None) -> dict[str, Any]:
    """In a game for two players, an opponent is a built-in one's name, or else a model."""
    from neuro_agents.models.storage import load
    from neuro_envs import SHORT_NAMES, make_game, resolve

    values = pairs(env_args)
    opponent = values.get("opponent")
    built_in = make_game(env).opponent_names if isinstance(opponent, str) and resolve(env) in SHORT_NAMES else ()
    if built_in and opponent not in built_in:
        size = {name: values[name] for name in values.keys() - {"opponent", "observation", "seat"}}
        try:
            values["opponent"] = load(str(opponent), env_kwargs=size)
        except ValueError as error:
            raise typer.BadParameter(f"opponent must be one of {', '.join(built_in)}, or a model: {error}") from None
    return values


def load_model(model: str, env: str | None, env_args: list[str] | None) -> Any:
    from neuro_agents.models.storage import load, stored_env_id

    played = (env or stored_env_id(model)) if "opponent" in pairs(env_args) else None
    return load(model, env=env, env_kwargs=env_options(played, env_args) if played else pairs(env_args))


def report(as_json: bool, data: dict[str, Any], text: str) -> None:
    typer.echo(json.dumps(data) if as_json else text)
