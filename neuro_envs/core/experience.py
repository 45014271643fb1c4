"""Experience for on-policy learning, collected in one kernel: sampled actions, values and advantages."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from neuro_envs.backends.base import Backend, Kernel, Primitives
from neuro_envs.backends.compiler import Array, State, rule
from neuro_envs.core.forward import decide_rule
from neuro_envs.core.game import Game, Rules, as_words
from neuro_envs.core.graph import Graph
from neuro_envs.core.kernels import clear_header, count_step
from neuro_envs.core.layout import WeightArranger, layout
from neuro_envs.core.reset_data import pack_reset_data
from neuro_envs.core.rng import GOLDEN_GAMMA, fraction, mix
from neuro_envs.core.rollout import Opponent, choose_rule, no_opponent


class Experience(NamedTuple):
    """A row for each decision: a step in which the player had a choice. Each game's rows follow each other."""

    observations: Array
    summaries: Array  # what the critic sees; see `critic_inputs`
    masks: Array
    actions: Array
    log_probs: Array
    advantages: Array
    returns: Array  # the critic's targets

    @classmethod
    def empty(cls, rules: Rules, count: int, backend: Backend) -> "Experience":
        observations = backend.empty((count, rules.observation.size), np.float32)
        is_summarised = rules.observation.per_action
        return cls(
            observations,
            backend.empty((count, critic_inputs(rules)), np.float32) if is_summarised else observations,
            backend.empty((count, rules.actions), np.int8),
            backend.empty(count, np.int32),
            *(backend.empty(count, np.float32) for _ in range(3)),
        )


class Learner(NamedTuple):
    """The networks. Neither may have a memory."""

    actor: Graph
    critic: Graph
    divisor: float = 1  # they see the observation divided by this


class RewardSettings(NamedTuple):
    """How rewards become advantages."""

    discount: float  # for each step of the game
    gae: float  # for each decision
    reward_scale: float = 1
    loss_cost: float = 1  # a further factor for negative rewards
    failure_cost: float = 0  # is taken off when an episode ends without success


DISCOUNT, GAE, REWARD_SCALE, LOSS_COST, FAILURE_COST = range(len(RewardSettings._fields))
TALLIES = 4
STEPS, EPISODES, RETURN_SUM, BEST_RETURN = range(TALLIES)  # what each game counts in one call


class Tally(NamedTuple):
    steps: int  # of the game, those without a choice too
    episodes: int  # that ended
    return_sum: float
    best_return: float


def critic_inputs(rules: Rules) -> int:
    """The critic sees the observation or, if that has a row for each action, the legal rows' mean and maximum."""
    observation = rules.observation
    return 2 * observation.shape[1] if observation.per_action else observation.size


def _summary_rule(rules: Rules) -> Callable[..., Array]:
    """The rule `summarise(seen, mask, out)`, which returns the critic's inputs, in `out` if they are new."""
    actions = rules.actions
    features = rules.observation.size // actions

    def unchanged(seen: Array, mask: Array, out: Array) -> Array:
        return seen

    def pool(seen: Array, mask: Array, out: Array) -> Array:
        for k in range(2 * features):
            out[k] = 0
        legal = 0
        for action in range(actions):
            if mask[action] != 0:
                for k in range(features):
                    value = seen[action * features + k]
                    out[k] += value
                    out[features + k] = value if legal == 0 else max(out[features + k], value)
                legal += 1
        for k in range(features):
            out[k] /= np.float32(max(legal, 1))
        return out

    return rule(pool if rules.observation.per_action else unchanged)


def _sampling_rule(actions: int) -> Callable[..., tuple[int, float]]:
    """The rule `sample(scores, mask, best, chance, weights)`: a legal action by softmax, and its log-probability."""

    @rule
    def sample(scores: Array, mask: Array, best: int, chance: float, weights: Array) -> tuple[int, float]:
        total = np.float32(0)
        for action in range(actions):
            weights[action] = math.exp(scores[action] - scores[best]) if mask[action] != 0 else 0
            total += weights[action]
        # Inverse transform sampling. If rounding leaves a little over, the best action gets it.
        chosen = best
        left = chance * total
        for action in range(actions):
            if 0 <= left < weights[action]:
                chosen = action
            left -= weights[action]
        return chosen, scores[chosen] - scores[best] - math.log(total)

    return sample


def collect_body(
    rules: Rules, learner: Learner, opponent: Opponent | None, primitives: Primitives
) -> Callable[..., None]:
    """The rule that plays game `i` on for `per_game` decisions, through as many episodes as that takes."""
    actor = learner.actor
    critic = learner.critic
    divisor = np.float32(learner.divisor)
    start = rules.start
    step = rules.step
    has_choice = rules.has_choice
    observe = rules.observation.write
    write_mask = rules.mask
    inputs = rules.observation.size
    input_type = rules.observation.dtype
    summary_size = critic_inputs(rules)
    is_summarised = rules.observation.per_action
    actions = rules.actions
    words = rules.words
    scratch = primitives.scratch
    row = primitives.row
    as_state = primitives.state_view(rules.state)
    summarise = _summary_rule(rules)
    sample = _sampling_rule(actions)
    score = decide_rule(actor, primitives, rules.masked)
    judge = decide_rule(critic, primitives, False)
    actor_size = layout(actor, primitives).weights
    critic_size = layout(critic, primitives).weights
    has_opponent = opponent is not None
    opponent_chooses = choose_rule(rules, *opponent, primitives) if opponent else no_opponent
    opponent_size = layout(opponent[0], primitives).weights if opponent else 0

    @rule
    def look(s: State, networks: Any, experience: Any, k: int, is_kept: bool, chance: float) -> tuple[int, float]:
        """The state's value. If the decision `is_kept`, also an action, and row `k` of the experience."""
        actor_weights, critic_weights = networks
        observations, summaries, masks, chosen, log_probs, _, _ = experience
        observation = scratch(inputs, input_type)
        seen = scratch(inputs, np.float32)
        mask = scratch(actions, np.int8)
        scores = scratch(actions, np.float32)
        value = scratch(1, np.float32)
        no_memory = scratch(1, np.float32)
        observe(s, observation)
        for j in range(inputs):
            seen[j] = np.float32(observation[j]) / divisor
        for action in range(actions):
            mask[action] = 1
        write_mask(s, mask)
        summary = summarise(seen, mask, scratch(summary_size, np.float32))
        judge(row(critic_weights, 0, critic_size), summary, mask, 1, value, no_memory)
        if not is_kept:
            return 0, value[0]
        best = score(row(actor_weights, 0, actor_size), seen, mask, actions, scores, no_memory)
        action, log_prob = sample(scores, mask, best, chance, scratch(actions, np.float32))
        chosen[k] = action
        log_probs[k] = log_prob
        for j in range(inputs):
            row(observations, k, inputs)[j] = seen[j]
        for j in range(summary_size if is_summarised else 0):
            row(summaries, k, summary_size)[j] = summary[j]
        for j in range(actions):
            row(masks, k, actions)[j] = mask[j]
        return action, value[0]

    @rule
    def body(i: int, args: Any) -> None:
        per_game, seed, networks, opponents, opponent_count, reward_settings, game, progress, experience = args
        table, reset_data = game
        states, episode_returns, discounts, tallies = progress
        _, _, _, _, _, advantages, returns = experience
        # Until the backward pass at the end, these two hold the rewards and the values.
        rewards = advantages
        values = returns
        opponent_weights = row(opponents, i % opponent_count, opponent_size)
        no_memory = scratch(1, np.float32)
        copy = scratch(words, np.int64)
        for word in range(words):
            copy[word] = row(states, i, words)[word]
        s = as_state(copy)
        episode_return = episode_returns[i]
        steps = 0
        episodes = 0
        return_sum = 0.0
        best_return = -np.inf
        first = i * per_game
        k = first - 1  # the latest decision, which earns the rewards until the next
        reward = np.float32(0)
        discount = np.float32(0)
        next_value: Any = np.float32(0)
        while True:
            if s.over:
                clear_header(s)
                start(s, table, reset_data)
            action = 0
            if has_opponent and s.waiting:  # a reply belongs to the step before it, and adds to its reward
                action = opponent_chooses(s, opponent_weights, no_memory)
            else:
                if has_choice(s) or s.steps == 0:
                    if k >= first:
                        rewards[k] = reward
                        discounts[k] = discount
                    k += 1
                    is_kept = k < first + per_game
                    chance = fraction(mix(np.uint64(seed) + np.uint64(k) * GOLDEN_GAMMA))
                    action, next_value = look(s, networks, experience, k, is_kept, chance)
                    if not is_kept:
                        break
                    values[k] = next_value
                    reward = np.float32(0)
                    discount = np.float32(1)
                count_step(s)
                steps += 1
            step(s, action, table, reset_data)
            if not (has_opponent and s.waiting):
                episode_return += s.reward
                weight = reward_settings[REWARD_SCALE] * (reward_settings[LOSS_COST] if s.reward < 0 else np.float32(1))
                reward += discount * weight * s.reward
                if s.over:
                    if not s.success:
                        reward -= discount * reward_settings[FAILURE_COST]
                    discount = np.float32(0)
                    episodes += 1
                    return_sum += episode_return
                    best_return = max(best_return, np.float64(episode_return))
                    episode_return = np.float32(0)
                discount *= reward_settings[DISCOUNT]

        # Generalised advantage estimation, from the last decision back to the first.
        advantage = np.float32(0)
        for k in range(first + per_game - 1, first - 1, -1):
            value = values[k]
            advantage = rewards[k] + discounts[k] * (next_value + reward_settings[GAE] * advantage) - value
            advantages[k] = advantage
            returns[k] = advantage + value
            next_value = value

        for word in range(words):
            row(states, i, words)[word] = copy[word]
        episode_returns[i] = episode_return
        tally = row(tallies, i, TALLIES)
        tally[STEPS] = steps
        tally[EPISODES] = episodes
        tally[RETURN_SUM] = return_sum
        tally[BEST_RETURN] = best_return

    return body


@cache
def _kernel(rules: Rules, learner: Learner, opponent: Opponent | None, backend: Backend) -> Kernel:
    return backend.kernel(collect_body(rules, learner, opponent, backend.primitives))


class Collector:
    """Games that go on from one call to the next. Game `i` plays the episodes of an environment seeded `seeds[i]`.

    If the game was made with a function as its opponent, networks of the architecture `opponent` reply in its place.
    """

    def __init__(
        self, game: Game, learner: Learner, seeds: np.ndarray, backend: Backend, opponent: Graph | None
    ) -> None:
        rules = game.rules
        actor, critic, _ = learner
        actor.check_fits(rules.observation.size, rules.actions)
        critic.check_fits(critic_inputs(rules), 1)
        replier = (opponent, game.python_opponent.rules.observation) if opponent and game.python_opponent else None
        self._backend = backend
        self._kernel = _kernel(rules, learner, replier, backend)
        self._arrangers = [WeightArranger.of(graph, backend) for graph in (actor, critic, opponent or actor)]
        self._game_arrays = (backend.array(game.table), backend.array(pack_reset_data(game.default_reset_data)))
        words = np.tile(as_words(game.template), (len(seeds), 1))
        records = words.view(rules.state)[:, 0]
        records["stream"] = mix(seeds.astype(np.uint64))
        records["over"] = True  # so that the first call begins an episode
        self.states = backend.array(words)
        self.episode_returns = backend.zeros(len(seeds), np.float32)

    def __call__(
        self,
        actor: Array,
        critic: Array,
        opponents: Array | None,
        reward_settings: RewardSettings,
        seed: int,
        out: Experience,
    ) -> Tally:
        """Fill `out`, whose rows the games share equally. `seed` decides the actions that are sampled."""
        backend = self._backend
        games = len(self.states)
        arrange_actor, arrange_critic, arrange_opponents = self._arrangers
        networks = (arrange_actor(actor[None]), arrange_critic(critic[None]))
        opponents = networks[0] if opponents is None else arrange_opponents(opponents)
        tallies = backend.empty((games, TALLIES), np.float64)
        progress = (self.states, self.episode_returns, backend.empty(len(out.actions), np.float32), tallies)
        players = (networks, opponents, len(opponents))
        factors = backend.array(reward_settings, np.float32)
        self._kernel(games, len(out.actions) // games, seed, *players, factors, self._game_arrays, progress, tuple(out))
        steps, episodes, return_sum = tallies[:, :BEST_RETURN].sum(0).tolist()
        return Tally(int(steps), int(episodes), return_sum, float(tallies[:, BEST_RETURN].max()))
