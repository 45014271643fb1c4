"""Every player against every other, with Elo ratings."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.common.arguments import as_options
from neuro_agents.common.html_table import html_table
from neuro_agents.common.seeds import derive
from neuro_agents.evaluation.players import agent_player
from neuro_agents.models.conversion import to_agent
from neuro_agents.playing import Player, built_in_player, play
from neuro_agents.task import OPENING, Task
from neuro_envs import UsageError, make_game
from neuro_envs.core.batch import Batch, StepResult
from neuro_envs.errors import check_int

Entrant = Any
"""A built-in opponent's name, a model's name, or anything that `as_agent` takes."""
MAX_PLAYERS = 32
MAX_GAMES = 100_000
RESAMPLES = 400
ELO = 400 / np.log(10)


@dataclass(frozen=True)
class Match:
    player: str
    opponent: str
    wins: int
    draws: int
    losses: int


@dataclass(frozen=True)
class Rating:
    player: str
    elo: float  # 0 for the player who was named first
    interval: tuple[float, float]


@dataclass(frozen=True)
class Tournament:
    ratings: list[Rating]  # the best first
    matches: list[Match]

    def summary(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        """A Markdown table, with each row's wins, draws and losses against each column."""
        header, *rows = self._cells(lambda name: "`{}`".format(" ".join(name.replace("`", "'").split())))
        rows = [[cell.replace("|", "\\|") for cell in row] for row in rows]
        return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])

    def _repr_html_(self) -> str:
        return html_table("Each row's wins, draws and losses against each column", self._cells(str), has_header=True)

    def _cells(self, quoted: Callable[[str], str]) -> list[list[str]]:
        scores = {(m.player, m.opponent): f"{m.wins}-{m.draws}-{m.losses}" for m in self.matches}
        scores |= {(m.opponent, m.player): f"{m.losses}-{m.draws}-{m.wins}" for m in self.matches}
        names = [rating.player for rating in self.ratings]
        rows = [["Player", "Elo (95%)", *map(str, range(1, len(names) + 1))]]
        for place, rating in enumerate(self.ratings, 1):
            elo = "{:.0f} ({:.0f} to {:.0f})".format(rating.elo, *rating.interval)
            against = (scores.get((rating.player, other), "") for other in names)
            rows.append([f"{place}. {quoted(rating.player)}", elo, *against])
        return rows


def tournament(
    env: str,
    players: Sequence[Entrant] | Mapping[str, Entrant],
    *,
    games: int = 100,
    opening: int = 0,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Tournament:
    """Each pair plays `games`, with seats alternating. A player is an `Entrant`.

    Two models would play the same game every time, so their games begin with at least two random moves, and all
    with `opening`.
    """
    named = _named(players)
    if len(named) != len(players):
        raise UsageError("two players have the same name: name each once, or give a dict of names and players")
    check_int("the number of players", len(named), 2, MAX_PLAYERS)
    options = as_options(env_kwargs)
    for name in options.keys() & {"opponent", "seat", "opening"}:
        raise UsageError(f"{name} is no option of the environment here, as the tournament decides it")
    game = Task(env, options).game
    if not (game and game.board):
        raise UsageError(f"a tournament is for the two-player games, not {env}")
    games = check_int("games", games, 2, MAX_GAMES)
    longest_opening = min(game.board.longest_game // 2, game.board.shortest_game - 1)
    opening = check_int("opening", opening, 0, longest_opening)
    batch = Batch(make_game(env, **options, opponent=None), games)
    entrants = {name: _resolved(each, game.opponent_names, env, options) for name, each in named.items()}
    matches = []
    for one, other in combinations(named, 2):
        has_chance = isinstance(entrants[one], str) or isinstance(entrants[other], str)
        random_moves = opening if has_chance else max(opening, min(OPENING, longest_opening))
        first, second = (entrant_player(batch, entrants[name]) for name in (one, other))
        outcomes = play_match(batch, first, second, random_moves, derive(seed, "test", one, other))
        matches.append(Match(one, other, *(int((outcomes == outcome).sum()) for outcome in (1, 0, -1))))
    return Tournament(ratings(list(named), matches, seed), matches)


def _named(players: Any) -> dict[str, Entrant]:
    """Modules, Stable-Baselines3 models and functions in a list are named by their kind and their place in it."""
    if isinstance(players, Mapping):
        return {str(name): player for name, player in players.items()}
    if isinstance(players, str) or not isinstance(players, Collection):
        raise UsageError(f"players must be a list, or a dict of names and players, not {type(players).__name__}")
    named = {}
    for place, player in enumerate(players, 1):
        if isinstance(player, str | os.PathLike | Agent):
            named[str(player)] = player
        else:
            named[f"{getattr(player, '__name__', type(player).__name__)}-{place}"] = player
    return named


def _resolved(entrant: Entrant, built_in: Sequence[str], env: str, options: dict[str, Any]) -> Agent | str:
    """A built-in opponent's name, or else an agent."""
    if isinstance(entrant, str) and entrant in built_in:
        return entrant
    try:
        return to_agent(entrant, env, options)
    except UsageError as error:
        if not isinstance(entrant, str):
            raise
        raise UsageError(f"a player must be one of {', '.join(built_in)}, or a model: {error}") from None


def entrant_player(batch: Batch, entrant: Agent | str) -> Player:
    return built_in_player(batch, entrant) if isinstance(entrant, str) else agent_player(batch, entrant)


def play_match(batch: Batch, one: Player, other: Player, opening: int, seed: int) -> np.ndarray:
    """The outcomes for `one`, who begins the even games. Each opening is played from both seats."""
    games = len(batch)
    seats = np.arange(games) % 2
    rng = np.random.default_rng(seed)
    step = batch.reset(seed)
    for _ in range(opening):
        masks = np.asarray(step.masks)
        step = batch.step((masks * rng.random(masks[::2].shape).repeat(2, 0)[:games]).argmax(1))

    def both_sides(step: StepResult, running: np.ndarray) -> np.ndarray:
        batch.reseed(rng.integers(2**63, size=games))  # built-in players draw on clones, which leaves these unused
        actions = np.zeros(games, np.int64)
        is_ones_turn = (batch.to_play == seats)[running]
        for player, rows in ((one, running[is_ones_turn]), (other, running[~is_ones_turn])):
            if len(rows):
                actions[rows] = player(step, rows)[rows]
        return actions

    play(batch, step, both_sides)
    return batch.outcome * (1 - 2 * seats)


def ratings(names: list[str], matches: Sequence[Match], seed: int = 0) -> list[Rating]:
    """Bradley-Terry by maximum likelihood, with a draw as half a win, and intervals from a Bayesian bootstrap.

    Each match gets one more draw, so that a clean sweep has a finite rating.
    """
    rng = np.random.default_rng(derive(seed, "ratings"))
    points = np.zeros((1 + RESAMPLES, len(names), len(names)))  # the real results, and then each resample
    for match in matches:
        i = names.index(match.player)
        j = names.index(match.opponent)
        counts = np.array([match.wins, match.draws + 1, match.losses])
        samples = np.vstack([counts, counts.sum() * rng.dirichlet(counts + 1e-9, RESAMPLES)])
        points[:, i, j] = samples @ [1, 0.5, 0]
        points[:, j, i] = samples @ [0, 0.5, 1]
    played = points + points.transpose(0, 2, 1)
    strength = np.zeros(points.shape[:2])
    for _ in range(60):  # Newton's method, with the first player fixed
        chance = 1 / (1 + np.exp(strength[:, None, :] - strength[:, :, None]))
        gradient = (points - played * chance).sum(2)
        variance = played * chance * (1 - chance)
        hessian = variance.sum(2)[..., None] * np.eye(len(names)) - variance
        strength[:, 1:] += np.linalg.solve(hessian[:, 1:, 1:], gradient[:, 1:, None])[..., 0].clip(-1, 1)
    elo = ELO * strength[0]
    low, high = np.quantile(ELO * strength[1:], [0.025, 0.975], 0)
    found = [Rating(name, float(elo[k]), (float(low[k]), float(high[k]))) for k, name in enumerate(names)]
    return sorted(found, key=lambda rating: -rating.elo)
