"""The commands that look at models."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from neuro_agents.algorithms import ALGORITHMS
from neuro_agents.cli import options
from neuro_agents.models.shipped import shipped_models


def evaluate(
    model: options.Model,
    episodes: Annotated[
        int | None, typer.Option(help="By default 10,000; 1,000 on images, 100 on foreign ids, 10 with search.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    env: options.OtherEnv = None,
    env_args: options.EnvArgs = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a model on episodes that it has never seen."""
    import neuro_agents

    result = neuro_agents.evaluate(options.load_model(model, env, env_args), episodes, seed, device=device)
    options.report(as_json, asdict(result), str(result))


def export(
    model: options.Model,
    out: Annotated[
        Path | None, typer.Option(help="The file to write. By default MODEL.onnx, or MODEL.json for a classic model.")
    ] = None,
    force: options.Force = False,
    env: options.OtherEnv = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a model's network as ONNX, or a classic one as the original browser game's JSON."""
    from neuro_agents.models import original_json
    from neuro_agents.models.storage import save

    if out and out.suffix.lower() not in (".onnx", ".json", ".safetensors"):
        raise typer.BadParameter(f"--out must end in .onnx, .json or .safetensors, not {out.name!r}")
    agent = options.load_model(model, env, None)
    out = out or Path(f"{Path(model).resolve().stem}.{'json' if original_json.fits(agent) else 'onnx'}")
    save(agent, out, overwrite=force)
    options.report(as_json, {"file": str(out)}, f"Wrote {out}")


def list_all(as_json: options.AsJson = False) -> None:
    """List the environments, the algorithms and the shipped models."""
    from neuro_envs import SHORT_NAMES

    environments = {name: env_id for env_id, name in SHORT_NAMES.items()}
    algorithms = {name: description for name, (_, description) in ALGORITHMS.items()}
    models = list(shipped_models())
    lines = [
        "Environments",
        *(f"  {name:<16}{env_id}" for name, env_id in environments.items()),
        "Algorithms",
        *(f"  {name:<16}{description}" for name, description in algorithms.items()),
        "Models",
        *(f"  {name}" for name in models),
    ]
    options.report(
        as_json, {"environments": environments, "algorithms": algorithms, "models": models}, "\n".join(lines)
    )
