"""A request to train, and the form that makes one. The form offers a choice only if a job can be planned with it."""

import re
import threading
from typing import Annotated, Any

from pydantic import Field

from neuro_agents.algorithms import ALGORITHMS
from neuro_agents.algorithms.job import Job
from neuro_agents.algorithms.opponents import SELF
from neuro_agents.algorithms.planning import plan_job
from neuro_agents.algorithms.settings import LIMITS
from neuro_agents.dashboard.lesson import lesson_defaults
from neuro_agents.dashboard.model_store import (
    MAX_NAME_LENGTH,
    UPLOADS,
    ModelStore,
    check_env,
    check_options,
    option_choices,
    size_choices,
)
from neuro_agents.dashboard.rest import Body, Name, Options, Seed
from neuro_agents.dashboard.wording import algorithm_title, value_text
from neuro_agents.task import option_defaults
from neuro_envs import UsageError
from neuro_envs.errors import check_choice

LABELS = {
    "cols": "Columns",
    "opponents": "Trains against",
    "recurrent": "Memory",
    "hidden": "Hidden layers",
    "time_limit": "Seconds",
}
TYPED_SETTINGS = ("population", "mutation_rate", "hidden", "generations", "time_limit")
RUN_NAME = re.compile(rf"\w([\w -]{{0,{MAX_NAME_LENGTH - 2}}}\w)?")

_planning = threading.Lock()  # planning imports the algorithms, which two threads must not do at once


class MainSettings(Body):
    """The training settings that a page may set, within limits that keep a laptop usable."""

    population: int | None = Field(default=None, le=20_000)
    episodes: int | None = Field(default=None, le=2_000)
    hidden: Annotated[list[Annotated[int, Field(le=256)]], Field(max_length=3)] | None = None
    recurrent: Name | None = None
    mutation_rate: float | None = None
    crossover: Name | None = None
    opponents: Name | None = Field(default=None, description='A built-in opponent to train against, or "self"')
    generations: int | None = None
    time_limit: float | None = None


class TrainingRequest(Body):
    env: Name
    algo: Name = "ga"
    seed: Seed = 0
    options: Options = Field(default={})
    settings: MainSettings = MainSettings()
    start: Name | None = Field(default=None, description="A model to continue training from")
    name: Name | None = Field(default=None, description="Of the run's folder")
    paced: bool = Field(default=False, description="A lesson: a small budget, spread over a minute")

    def arguments(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The options and settings for `plan_job`, with a lesson's defaults."""
        options, settings = lesson_defaults(self.env, self.algo) if self.paced else ({}, {})
        given = self.settings.model_dump(exclude_none=True)
        if given.keys() & LIMITS:  # a limit of the user's is not cut short by a default one
            settings = {name: value for name, value in settings.items() if name not in LIMITS}
        return self.options if self.start else options | self.options, settings | given

    def folder_name(self) -> str:
        if self.name is None:
            return f"{self.env}-{self.algo}"
        if not RUN_NAME.fullmatch(self.name):
            raise UsageError(f"A name may have up to {MAX_NAME_LENGTH} letters, digits, spaces, - and _.")
        if self.name.lower() == UPLOADS:
            raise UsageError(f"The name {UPLOADS} is taken by the folder of uploads.")
        return self.name

    def given(self, group: str) -> dict[str, Any]:
        """What the request sets in one group of fields: "options" or "settings"."""
        return self.model_dump(exclude_none=True)[group]

    def with_field(self, group: str, name: str, value: Any) -> "TrainingRequest":
        return self.model_validate(self.model_dump() | {group: self.given(group) | {name: value}})


def label(name: str) -> str:
    return LABELS.get(name, name.replace("_", " ").capitalize())


def in_form_words(cause: str) -> str:
    """A failed check, such as "settings.hidden.0: Input should be ...", as a sentence about the form's field."""
    check = re.search(r"([a-z_]+)(?:\.\d+)*: (?:input|list) (should .*)", cause, re.IGNORECASE)
    return f"{label(check[1])} {check[2].replace(' after validation', '')}." if check else cause


def plan(request: TrainingRequest, store: ModelStore) -> Job:
    """The job that a request comes to. Raises unless it could run."""
    check_env(request.env)
    check_choice("algo", request.algo, ALGORITHMS)
    check_options(request.env, request.options)
    request.folder_name()
    if request.settings.opponents is not None:  # any other name would be read as a path
        check_choice("opponents", request.settings.opponents, _sparring_partners(request.env))
    start = store.agent(request.start, request.env, request.options, seconds=0) if request.start else None
    try:
        with _planning:
            job = plan_job(request.env, request.algo, request.seed, "cpu", *request.arguments(), start=start)
    except UsageError as error:
        raise UsageError(in_form_words(str(error))) from None
    for task in (job.task, *job.training_tasks()):
        opponent = task.env_kwargs.get("opponent")
        if isinstance(opponent, str) and task.game and task.game.python_opponent:
            raise UsageError(f"{opponent} is too slow to train against on a board of this size")
    return job


def _sparring_partners(env: str) -> list[str]:
    return [*option_choices(env).get("opponent", ()), SELF]


class Form:
    """The form for a request. It is built from the top down, as each choice narrows those below it.

    A choice in the request that cannot work is dropped, with a note. A bad number raises.
    """

    def __init__(self, request: TrainingRequest, store: ModelStore) -> None:
        self._store = store
        self._asked = request
        self._request = request.model_copy(update={"options": {}, "settings": MainSettings()})
        self._fields: list[dict[str, Any]] = []
        self._notes: list[str] = []
        self._algorithms = self._choose_algorithm()
        self._add_options()
        self._add_chosen_settings()
        self._add_typed_settings()

    def describe(self) -> dict[str, Any]:
        return {
            "request": self._request.model_dump(exclude_none=True),
            "algorithms": [{"value": algo, "label": algorithm_title(algo)} for algo in self._algorithms],
            "fields": self._fields,
            "notes": self._notes,
        }

    def _works(self, request: TrainingRequest) -> bool:
        try:
            plan(request, self._store)
        except UsageError:
            return False
        return True

    def _choose_algorithm(self) -> list[str]:
        """Returns all that can train here."""
        requests = {algo: self._request.model_copy(update={"algo": algo}) for algo in ALGORITHMS}
        algorithms = [algo for algo, request in requests.items() if self._works(request)]
        if algorithms and self._request.algo not in algorithms:
            self._notes.append(f"{self._request.algo} cannot train here, so the algorithm is now {algorithms[0]}.")
            self._request = requests[algorithms[0]]
        return algorithms

    def _add_options(self) -> None:
        env = self._request.env
        for name, values in (size_choices(env) | option_choices(env)).items():  # the sizes first
            task = plan(self._request, self._store).task
            default = task.env_kwargs.get(name, option_defaults(task.env_id)[name])
            self._add_choice("options", name, values, default, value_text(default))

    def _add_chosen_settings(self) -> None:
        job = plan(self._request, self._store)
        if job.task.game and job.task.game.two_players:
            default = value_text(job.settings.opponents or "the opponent")
            self._add_choice("settings", "opponents", _sparring_partners(self._request.env), None, default)
        if not job.start:  # which brings its own network
            self._add_choice("settings", "recurrent", ["elman", "gru"], None, "none")

    def _add_choice(self, group: str, name: str, values: list[Any], default: Any, default_label: str) -> None:
        """The default is sent as null, so that choosing it leaves the option to the presets."""
        others = [value for value in values if value != default]
        working = [value for value in others if self._works(self._request.with_field(group, name, value))]
        asked = self._asked.given(group).get(name, default)
        if asked in working:
            self._request = self._request.with_field(group, name, asked)
        elif asked != default:
            self._notes.append(f"{label(name)}: {asked} cannot work with the choices above it.")
        choices = [{"value": value, "label": str(value)} for value in working]
        place = sum(values.index(value) < values.index(default) for value in working) if default in values else 0
        choices.insert(place, {"value": None, "label": default_label})
        if working:
            self._fields.append({"group": group, "name": name, "label": label(name), "choices": choices})

    def _add_typed_settings(self) -> None:
        for name, value in self._asked.given("settings").items():
            if name not in ("opponents", "recurrent"):
                self._request = self._request.with_field("settings", name, value)
        job = plan(self._request, self._store)
        used = job.record()["settings"]
        for name in TYPED_SETTINGS:
            if name in used and not (name == "hidden" and job.start):
                field = {"group": "settings", "name": name, "label": label(name), "default": value_text(used[name])}
                self._fields.append(field | {"is_list": isinstance(used[name], list)})
