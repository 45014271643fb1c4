"""The example game Connect Four: its vector environment beside pgx's, and self-play with default settings."""

from collections.abc import Iterator

import neuro_agents as na
import neuro_envs
from scripts.benchmarks.boards import ours_many, pgx_many
from scripts.benchmarks.measure import Row, race

CONNECT_FOUR = neuro_envs.resolve("scripts.examples.connect_four:connect-four")
SECONDS = 120
TEST_GAMES = 2000
MIN_WINS = 0.95  # against `random`


def environments(device: str) -> Iterator[Row]:
    for count, target in {1024: 5, 65_536: 3}.items():
        ours = ours_many(CONNECT_FOUR, count, device, opponent=None)
        peer = pgx_many("connect_four", count, device)
        yield race(f"{count:,} games", ours, "pgx", peer, target if device == "cpu" else None)


def self_play(device: str, seed: int = 0) -> Iterator[Row]:
    network = na.train(CONNECT_FOUR, "self-play", time_limit=SECONDS, seed=seed, device=device).agent.thinking(0)
    for opponent in neuro_envs.make_game(CONNECT_FOUR).opponent_names:
        wins = na.evaluate(network.on(opponent=opponent), TEST_GAMES, seed).success_rate or 0
        what = f"The network alone against `{opponent}`, after {SECONDS} s of self-play"
        ours = f"wins {wins:.1%} of {TEST_GAMES:,} games"
        yield (
            Row(what, ours, target=f"{MIN_WINS:.0%}", met=wins >= MIN_WINS) if opponent == "random" else Row(what, ours)
        )


def rows(device: str) -> Iterator[Row]:
    yield from environments(device)
    yield from self_play(device)
