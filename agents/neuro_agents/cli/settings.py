"""The command that explains an algorithm's settings."""

import json
import textwrap
from typing import Annotated

import typer

from neuro_agents.cli import options

WIDTH = 100


def settings(
    env: options.Env,
    algo: Annotated[str, typer.Option(help="See `neuro-envs list`.")] = "ga",
    env_args: options.EnvArgs = None,
    as_json: options.AsJson = False,
) -> None:
    """Show every setting of an algorithm, with its meaning and the default that applies in this environment."""
    from neuro_agents.algorithms.planning import plan_job
    from neuro_agents.algorithms.reference import describe

    job = plan_job(env, algo, device="cpu", env_kwargs=options.env_options(env, env_args))
    defaults = job.record()["settings"]
    described = {}
    lines = [f"Settings of {algo} on {job.task.name}. Change one with --set NAME=VALUE."]
    for setting in describe(type(job.settings)):
        applies = setting.name in defaults
        default = defaults.get(setting.name)
        described[setting.name] = {
            "default": default,
            "applies": applies,
            "meaning": setting.meaning,
            "other_names": setting.other_names,
        }
        value = "none" if default is None else default if isinstance(default, str) else json.dumps(default)
        other_names = "".join(f" In {library} it is `{name}`." for library, name in setting.other_names.items())
        lines += ["", f"{setting.name} = {value}" if applies else f"{setting.name} (has no effect here)"]
        lines += textwrap.wrap(setting.meaning + other_names, WIDTH, initial_indent="    ", subsequent_indent="    ")
    options.report(as_json, described, "\n".join(lines))
