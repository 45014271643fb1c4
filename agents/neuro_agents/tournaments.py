"""Every player against every other, with Elo ratings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np

from neuro_agents.agent import Agent
from neuro_agents.files import PathLike
from neuro_agents.seeds import derive
from neuro_agents.storage import load
from neuro_agents.task import Task
from neuro_envs import UsageError, make_game
from neuro_envs.core.batch import Batch
from neuro_envs.core.two_player import OPPONENTS
from neuro_envs.errors import whole

Entrant = Agent | PathLike
MAX_PLAYERS, MAX_GAMES = 32, 100_000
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
        cells = {(m.player, m.opponent): f"{m.wins}-{m.draws}-{m.losses}" for m in self.matches}
        cells |= {(m.opponent, m.player): f"{m.losses}-{m.draws}-{m.wins}" for m in self.matches}
        names = [rating.player for rating in self.ratings]
        rows = [["Player", "Elo (95%)", *map(str, range(1, len(names) + 1))], ["---"] * (2 + len(names))]
        for place, rating in enumerate(self.ratings, 1):
            elo = "{:.0f} ({:.0f} to {:.0f})".format(rating.elo, *rating.interval)
            name = " ".join(rating.player.replace("`", "'").replace("|", "\\|").split())
            rows.append([f"{place}. `{name}`", elo, *(cells.get((rating.player, other), "") for other in names)])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def tournament(
    env: str,
    players: Sequence[Entrant] | Mapping[str, Entrant],
    *,
    games: int = 100,
    opening: int = 0,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Tournament:
    """Each pair plays `games`, with seats alternating. Players are opponents' names, models or agents.

    Two models would play the same game every time, so their games begin with at least two random moves, and all
    with `opening`.
    """
    named = dict(players) if isinstance(players, Mapping) else {str(player): player for player in players}
    if len(named) != len(players):
        raise UsageError("two players have the same name: name each once, or give a dict of names and players")
    whole("the number of players", len(named), 2, MAX_PLAYERS)
    options = dict(env_kwargs or {})
    for name in options.keys() & {"opponent", "seat", "opening"}:
        raise UsageError(f"{name} is no option of the environment here, as the tournament decides it")
    game = Task(env, options).game
    if not (game and game.two_players):
        raise UsageError(f"a tournament is for the two-player games, not {env}")
    games, opening = whole("games", games, 2, MAX_GAMES), whole("opening", opening, 0, game.rules.actions // 2)
    movers = {name: mover(env, player, options) for name, player in named.items()}
    matches = []
    for one, other in combinations(named, 2):
        random_moves = opening if any(_is_built_in(named[name]) for name in (one, other)) else max(opening, 2)
        leads = play_match(
            env, options, movers[one], movers[other], games, random_moves, derive(seed, "test", one, other)
        )
        matches.append(Match(one, other, *(int((np.sign(leads) == sign).sum()) for sign in (1, 0, -1))))
    return Tournament(ratings(list(named), matches, seed), matches)


Mover = Callable[[np.ndarray], np.ndarray]
"""From states to their moves."""


def _is_built_in(player: Entrant) -> bool:
    return isinstance(player, str) and player in OPPONENTS


def mover(env: str, player: Entrant, options: Mapping[str, Any]) -> Mover:
    agent: Any = player
    if _is_built_in(player):
        game = make_game(env, **{**options, "opponent": player})
        if not game.rival:
            return lambda states: Batch.of(game, states).advice(str(player))
        agent, seen = game.rival.act, {"observation": "flat"}
    else:
        agent = player.on(env, **options) if isinstance(player, Agent) else load(player, env=env, env_kwargs=options)
        seen = {"observation": agent.env_kwargs.get("observation", "flat")}
    view = make_game(env, **{**options, **seen})
    return lambda states: np.asarray(agent(*Batch.of(view, states).look()[:2]))


def play_match(
    env: str, options: Mapping[str, Any], one: Mover, other: Mover, games: int, opening: int, seed: int
) -> np.ndarray:
    """The final leads of `one`, who begins the even games. Each opening is played from both seats."""
    batch = Batch(make_game(env, **{**options, "opponent": None}), games)
    report, seats, rng = batch.reset(seed), np.arange(games) % 2, np.random.default_rng(seed)
    for _ in range(opening):
        report = batch.step((report.masks * rng.random(report.masks[::2].shape).repeat(2, 0)[:games]).argmax(1))
    while (running := report.masks.any(1)).any():
        moves, its_turn = np.zeros(games, np.int64), batch.records()["turn"] == seats
        batch.field("rng")[:] = rng.integers(2**63, size=games)  # the movers draw on copies
        for player, rows in ((one, running & its_turn), (other, running & ~its_turn)):
            if rows.any():
                moves[rows] = player(batch.states[rows])
        report = batch.step(moves)
    return batch.records()["lead"] * (1 - 2 * seats)


def ratings(names: list[str], matches: Sequence[Match], seed: int = 0) -> list[Rating]:
    """Bradley-Terry by maximum likelihood, with a draw as half a win, and intervals from a Bayesian bootstrap.

    Each match gets one more draw, so that a clean sweep has a finite rating.
    """
    rng, points = np.random.default_rng(derive(seed, "ratings")), np.zeros((1 + RESAMPLES, len(names), len(names)))
    for match in matches:
        i, j, counts = (
            names.index(match.player),
            names.index(match.opponent),
            np.array([match.wins, match.draws + 1, match.losses]),
        )
        samples = np.vstack([counts, counts.sum() * rng.dirichlet(counts + 1e-9, RESAMPLES)])
        points[:, i, j], points[:, j, i] = samples @ [1, 0.5, 0], samples @ [0, 0.5, 1]
    played, strength = points + points.transpose(0, 2, 1), np.zeros(points.shape[:2])
    for _ in range(60):  # Newton's method, with the first player fixed
        chance = 1 / (1 + np.exp(strength[:, None, :] - strength[:, :, None]))
        slope, bend = (points - played * chance).sum(2), played * chance * (1 - chance)
        curvature = bend.sum(2)[..., None] * np.eye(len(names)) - bend
        strength[:, 1:] += np.linalg.solve(curvature[:, 1:, 1:], slope[:, 1:, None])[..., 0].clip(-1, 1)
    elo, (low, high) = ELO * strength[0], np.quantile(ELO * strength[1:], [0.025, 0.975], 0)
    found = [Rating(name, float(elo[k]), (float(low[k]), float(high[k]))) for k, name in enumerate(names)]
    return sorted(found, key=lambda rating: -rating.elo)
