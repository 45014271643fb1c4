"""Write docs/settings.md from the docstrings of the settings' fields."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from neuro_agents.algorithms import ALGORITHMS, trainer_class
from neuro_agents.algorithms.reference import Setting, describe
from neuro_agents.common.files import replacing
from neuro_agents.fine_tuning.on_data import DataSettings

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"
INTRODUCTION = """# Settings

A setting changes how an algorithm trains. Give it as `--set NAME=VALUE` on the command line, or as a keyword in Python.

```sh
neuro-envs settings jump-runner-4 --algo ga
neuro-envs train jump-runner-3 --set population=256 --set crossover=sbx
```

The defaults below are the general ones. Our games have tuned defaults of their own, and `neuro-envs settings` shows
those that apply. `none` unsets a limit or a goal. [Training](training.md) explains the words used here.

`python -m scripts.make_settings` writes this page from the code.
"""


def shown(value: Any) -> str:
    return "none" if value is None else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def row(by_algo: dict[str, Setting]) -> str:
    """The first algorithm's default, and then those of the others that differ."""
    setting = next(iter(by_algo.values()))
    exceptions = defaultdict(list)
    for algo, each in by_algo.items():
        if each.default != setting.default:
            exceptions[shown(each.default)].append(algo)
    defaults = [shown(setting.default), *(f"{', '.join(algos)}: {value}" for value, algos in exceptions.items())]
    other_names = ", ".join(f"`{name}` ({library})" for library, name in setting.other_names.items())
    return f"| `{setting.name}` | {'; '.join(defaults)} | {setting.meaning} | {other_names} |"


def page() -> str:
    classes = {algo: trainer_class(algo).Settings for algo in ALGORITHMS}
    shared: dict[tuple[type, str], dict[str, Setting]] = defaultdict(dict)
    for algo, settings_class in classes.items():
        for setting in describe(settings_class):
            shared[setting.declared_in, setting.name][algo] = setting
    sections = defaultdict(list)
    for (owner, _), by_algo in shared.items():
        algos = [algo for algo, settings_class in classes.items() if issubclass(settings_class, owner)]
        title = "Every algorithm" if len(algos) == len(classes) else ", ".join(algos)
        sections[title].append(row(by_algo))
    sections["Fine-tuning a module on data"] = [row({"": setting}) for setting in describe(DataSettings)]
    lines = [INTRODUCTION]
    for title, rows in sections.items():
        lines += [f"## {title}", "", "| Name | Default | Meaning | Elsewhere |", "|---|---|---|---|", *rows, ""]
    return "\n".join(lines)


if __name__ == "__main__":
    with replacing(PAGE) as temporary:
        temporary.write_text(page(), encoding="utf-8")
