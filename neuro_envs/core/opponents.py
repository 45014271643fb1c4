"""The opponents of a batch of games, which can differ from game to game and change between episodes."""

import copy
from collections.abc import Collection
from typing import Any

import numpy as np

from neuro_envs.core.game import Game
from neuro_envs.errors import UsageError

MAX_CODE = np.iinfo(np.int8).max


class Opponents:
    """A state names its opponent by a code. Compiled code plays the built-in ones, and waits for those in Python."""

    def __init__(self, game: Game) -> None:
        # The variant of the game that has each.
        self.in_python: dict[int, Game] = {int(game.template["opponent"]): game} if game.python_opponent else {}
        self.upcoming: dict[str, Any] = {}  # the fields that each game gets when its next episode begins

    def copy(self) -> "Opponents":
        return copy.copy(self)  # both dicts are replaced, and never changed

    def code_for(self, variant: Game) -> int:
        own_code = int(variant.template["opponent"])
        if not variant.python_opponent:
            return own_code
        python_codes = range(own_code, MAX_CODE + 1)
        code = next((code for code in python_codes if code not in self.in_python), None)
        if code is None:
            raise UsageError(f"a batch can have {len(python_codes)} opponents written in Python at once")
        self.in_python = self.in_python | {code: variant}
        return code

    def announce(self, variant: Game, codes_in_play: Collection[int]) -> None:
        """Make the variant's opponent the upcoming one, and forget those that no game has any more."""
        self.in_python = {code: game for code, game in self.in_python.items() if code in codes_in_play}
        self.upcoming = {"opponent": self.code_for(variant), "draw_succeeds": bool(variant.template["draw_succeeds"])}
