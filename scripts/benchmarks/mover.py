"""The shipped dots-and-boxes player of whichever version is imported, as a function or as a process.

It uses only what the first release documented. As a process, it takes `ROWS COLS SECONDS`, reads one JSON list of
moves a line, and answers each with a move.
"""

import json
import sys
from collections.abc import Callable

import gymnasium as gym

import neuro_agents as na

Mover = Callable[[list[int]], int]
"""From the moves so far to the next one."""


def shipped_mover(rows: int, cols: int, seconds: float) -> Mover:
    agent = na.load("dots-and-boxes").on(rows=rows, cols=cols).thinking(seconds)
    env = gym.make(agent.env_id, **agent.env_kwargs)

    def move(moves: list[int]) -> int:
        observation, _ = env.reset(options={"moves": moves})
        return int(agent.act(observation))

    return move


if __name__ == "__main__":
    _, rows, cols, seconds = sys.argv
    mover = shipped_mover(int(rows), int(cols), float(seconds))
    print("ready", flush=True)
    for line in sys.stdin:
        print(mover(json.loads(line)), flush=True)
