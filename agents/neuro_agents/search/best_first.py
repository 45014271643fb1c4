"""Best-first search with a graph network: Monte Carlo tree search, on a graph of positions, in compiled code.

Positions that the network cannot tell apart share one node, however they were reached and wherever they lie on the
board. So a node's value is worked out again from its children's whenever a simulation passes through it.
"""

from collections.abc import Callable
from functools import cache
from math import inf
from time import perf_counter
from typing import NamedTuple

import numpy as np

from neuro_agents.policies.compiled_message_passing import CompiledGraphNetwork
from neuro_agents.search.graph_key import SCRATCH_ROWS, graph_key
from neuro_envs.core.batch import Batch
from neuro_envs.core.graph_planes import FORCED, MOVE, NOTHING, ROLE
from neuro_envs.kit import Array, Compiled, Rules, State, cpu_rule, int64

ROOT = 0
NO_NODE = 0  # as a child, and in the table. The root is nobody's child, so its index is free for this.
NO_ACTION = -1
MAX_BRANCHES = 2**24  # in one search: 270 MB

C_PUCT = 1.5  # the weight of exploration
PRIOR_TEMPERATURE = 0.2  # a move's prior is the softmax of the network's values over this

# Root moves count as equally good within this much of the best one's value, and with this share of its visits.
EQUAL_VALUE = 0.01
EQUAL_VISITS = 0.5

NODE = np.dtype(
    [
        ("key", np.int64),
        ("first_branch", np.int32),
        ("branches", np.int32),  # none once the game is over
        ("visits", np.int32),
        ("raw_value", np.float32),  # the network's, or the outcome
        ("value", np.float32),  # for the player to move
    ]
)

BRANCH = np.dtype(
    [
        ("action", np.int16),
        ("sign", np.int16),  # +1 if the same player is to move in the child, and -1 otherwise
        ("child", np.int32),
        ("visits", np.int32),
        ("prior", np.float32),
        ("value", np.float32),  # the network's guess, until there is a child
    ]
)

# The counters of a `Memory`: how many nodes and branches are in use, and the depth of a leaf that awaits its scores.
NODES, BRANCHES, LEAF_DEPTH = range(3)
NO_LEAF = -1


class Memory(NamedTuple):
    nodes: Array
    states: Array  # of the game, in each node
    branches: Array
    table: Array  # from a key to its node, by linear probing
    path: Array  # the nodes of the latest simulation
    counters: Array
    pixels: Array  # of each action
    colours: Array  # scratch memory for the keys
    # The latest leaf, and what the network says about it.
    observation: Array  # flat
    board: Array  # the same memory, as (1, planes, pixels)
    scores: Array  # (1, pixels)
    value: Array  # (1,)


class BestFirstSearch:
    """From the one position in `batch`, whose observation shows a graph. It tries only `actions` there.

    A simulation walks down to a new position by the PUCT rule, and asks the network about it. Forced moves are played
    on the way. It stops after `simulations` in all, or when its memory is full.
    """

    def __init__(self, batch: Batch, network: CompiledGraphNetwork, simulations: int, actions: list[int]) -> None:
        game = batch.game
        assert game.board is not None
        observation = batch.observe().observations
        pixels = observation[0, 0].size
        capacity = 1 + min(simulations, MAX_BRANCHES // game.rules.actions)
        self._network = network
        self._simulations_left = simulations
        self._memory = memory = Memory(
            nodes=np.zeros(capacity + 1, NODE),
            states=np.empty(capacity + 1, game.rules.state),
            branches=np.empty(capacity * game.rules.actions, BRANCH),
            table=np.zeros(2 << capacity.bit_length(), np.int32),
            path=np.empty(game.board.longest_game, np.int64),
            counters=np.array([1, 0, 0]),
            pixels=network.pixels,
            colours=np.empty((SCRATCH_ROWS, pixels), np.uint64),
            observation=observation.reshape(-1),
            board=observation.reshape(1, -1, pixels),
            scores=np.empty((1, pixels), np.float32),
            value=np.empty(1, np.float32),
        )
        fields = batch.state_dict()
        for name in game.rules.state.names or ():
            memory.states[name][ROOT] = fields[name][0]
        network.write(memory.board, memory.scores, memory.value)
        memory.board[0, ROLE] = NOTHING
        memory.board[0, ROLE, network.pixels[actions]] = MOVE
        self._kernel = _kernel(game.rules, game.board.play)
        self.run(1)  # expands the root

    def run(self, simulations: float = inf, deadline: float = inf) -> None:
        """Go on for up to so many `simulations`, or until `deadline`, which is a time on `perf_counter`."""
        memory = self._memory
        last = max(0, self._simulations_left - simulations)
        while self._simulations_left > last and perf_counter() < deadline:
            self._simulations_left -= 1
            if self._kernel.call(memory):
                self._network.write(memory.board, memory.scores, memory.value)
            if memory.counters[NODES] == len(memory.nodes) - 1:
                self._simulations_left = 0

    def keep_only(self, actions: list[int]) -> None:
        """Drop the root's other moves."""
        branches = self._root_branches()
        kept = branches[np.isin(branches["action"], actions)]
        branches[: len(kept)] = kept
        self._memory.nodes["branches"][ROOT] = len(kept)

    def ranking(self, rng: np.random.Generator) -> list[int]:
        """The root's moves, the most visited first. Those that are as good as the first come in random order."""
        branches = self._root_branches()
        children = branches["child"]
        same_child = (children[:, None] == children) & (children != NO_NODE)
        visits = same_child @ branches["visits"]
        order = np.lexsort((-branches["value"], -visits))
        best = order[0]
        has_equal_value = branches["value"] >= branches["value"][best] - EQUAL_VALUE
        is_equal = has_equal_value & (visits >= EQUAL_VISITS * visits[best])
        order = np.concatenate([rng.permutation(order[is_equal[order]]), order[~is_equal[order]]])
        return branches["action"][order].tolist()

    def _root_branches(self) -> np.ndarray:
        return self._memory.branches[: self._memory.nodes["branches"][ROOT]]


@cpu_rule
def expand(memory: Memory, node: State) -> None:
    """Give the latest leaf the network's value, and a branch for each move that its observation offers."""
    node.raw_value = memory.value[0]
    node.value = memory.value[0]
    node.visits = 1
    node.first_branch = memory.counters[BRANCHES]
    total = 0.0
    for action in range(len(memory.pixels)):
        if memory.board[0, ROLE, memory.pixels[action]] == MOVE:
            branch = memory.branches[node.first_branch + node.branches]
            branch.action = action
            branch.child = NO_NODE
            branch.visits = 0
            branch.value = np.tanh(memory.scores[0, memory.pixels[action]])
            branch.prior = np.exp(branch.value / PRIOR_TEMPERATURE)
            total += branch.prior
            node.branches += 1
    for k in range(node.first_branch, node.first_branch + node.branches):
        memory.branches[k].prior /= total
    memory.counters[BRANCHES] += node.branches


@cpu_rule
def select(memory: Memory, node: State) -> int:
    """The PUCT rule of AlphaZero: the branch of highest value, with a bonus for being likely and little visited."""
    scale = C_PUCT * np.sqrt(node.visits)
    best_bound = -np.inf
    chosen = node.first_branch
    for k in range(node.first_branch, node.first_branch + node.branches):
        branch = memory.branches[k]
        bound = branch.value + scale * branch.prior / (1 + branch.visits)
        if bound > best_bound:
            best_bound = bound
            chosen = k
    return chosen


@cpu_rule
def back_up(memory: Memory, depth: int) -> None:
    """Renew the values along the path: each is a mean of the children's, weighted by their visits.

    The maximum would be nearer to minimax, but it picks out the network's errors, and plays worse.
    """
    for level in range(depth - 1, -1, -1):
        node = memory.nodes[memory.path[level]]
        total = node.raw_value
        visits = 1
        for k in range(node.first_branch, node.first_branch + node.branches):
            branch = memory.branches[k]
            if branch.child != NO_NODE:
                branch.value = branch.sign * memory.nodes[branch.child].value
                total += branch.visits * branch.value
                visits += branch.visits
        node.value = total / visits


@cpu_rule
def find_or_add(memory: Memory, new: int) -> int:
    """The node that already shows the latest leaf's graph. If there is none, that is `new` from now on."""
    key = graph_key(memory.board[0], memory.colours)
    last_slot = len(memory.table) - 1
    slot = key & last_slot
    while memory.table[slot] != NO_NODE and memory.nodes[memory.table[slot]].key != key:
        slot = (slot + 1) & last_slot
    if memory.table[slot] == NO_NODE:
        memory.table[slot] = new
        memory.nodes[new].key = key
    return memory.table[slot]


def _playing_rule(rules: Rules, play: Callable[[State, int], None]) -> Callable[..., None]:
    observe = rules.observation.write

    @cpu_rule
    def play_on(memory: Memory, s: State, action: int) -> None:
        """Play `action`, and the forced moves after it. Unless the game ends, the position is observed."""
        while action != NO_ACTION:
            play(s, action)
            action = NO_ACTION
            if not s.over:
                observe(s, memory.observation)
                for candidate in range(len(memory.pixels)):
                    if memory.board[0, ROLE, memory.pixels[candidate]] == FORCED:
                        action = candidate

    return play_on


@cache
def _kernel(rules: Rules, play: Callable[[State, int], None]) -> Compiled:
    play_on = _playing_rule(rules, play)

    def simulate(memory: Memory) -> bool:
        """Finish the last simulation, and begin the next. True if that one waits for the network."""
        counters = memory.counters
        if counters[LEAF_DEPTH] != NO_LEAF:
            expand(memory, memory.nodes[counters[NODES] - 1])
            back_up(memory, counters[LEAF_DEPTH])
            counters[LEAF_DEPTH] = NO_LEAF
        index = ROOT
        depth = 0
        # The depth is capped, as a move may leave the graph as it was, and so lead back to its own node.
        while memory.nodes[index].branches > 0 and depth < len(memory.path):
            memory.path[depth] = index
            depth += 1
            branch = memory.branches[select(memory, memory.nodes[index])]
            branch.visits += 1
            memory.nodes[index].visits += 1
            if branch.child != NO_NODE:
                index = branch.child
                continue
            new = counters[NODES]
            memory.states[new] = memory.states[index]
            s = memory.states[new]
            play_on(memory, s, int64(branch.action))
            branch.sign = 1 if s.turn == memory.states[index].turn else -1
            branch.child = new if s.over else find_or_add(memory, new)
            counters[NODES] += branch.child == new
            if s.over:
                memory.nodes[new].value = np.sign(s.lead * (1 - 2 * s.turn))
            elif branch.child == new:
                counters[LEAF_DEPTH] = depth
                return True
            break
        back_up(memory, depth)
        return False

    return Compiled(simulate)
