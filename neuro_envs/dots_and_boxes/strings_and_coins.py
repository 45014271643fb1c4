"""A position as strings and coins, which is how the solver sees it.

Each open box is a coin, and each free edge a string to another coin or to the ground. Cutting a coin's last
string takes it. In a quiet position no coin can be taken, so each is a junction, with three or four strings, or
lies in a chain between junctions. Such a position is a list of chains; a safe string is a chain of no coins.
A separate chain runs from the ground to the ground.
"""

from neuro_envs.backends.compiler import Array, cpu_rule
from neuro_envs.dots_and_boxes.chains import LONG
from neuro_envs.dots_and_boxes.rules import MAX_SIDE

# What a chain can end at: a coin, by its box's number, or one of these.
GROUND = MAX_SIDE**2
RING = GROUND + 1  # both "ends" of a loop that touches no junction
PLACES = RING + 1

# The cost of declining: the boxes that a player must leave in order to make the other one move (double-dealing).
CANNOT_DECLINE = 0
PAIR = 2
TWO_PAIRS = 4

# A chain is packed into one integer. From the low bits up: its lower end, its higher end, its number of coins.
END_BITS = 9
END_MASK = (1 << END_BITS) - 1
LENGTH_SHIFT = 2 * END_BITS
BOTH_ENDS_MASK = (1 << LENGTH_SHIFT) - 1

# Separate chains of a and b coins, both at least this many, are worth as much as one of a + b - AMALGAMATED.
AMALGAMATED = 4


@cpu_rule
def pack_chain(one: int, other: int, length: int) -> int:
    return min(one, other) | (max(one, other) << END_BITS) | (length << LENGTH_SHIFT)


@cpu_rule
def unpack_chain(chain: int) -> tuple[int, int, int]:
    """Its lower end, its higher end, and its number of coins."""
    return chain & END_MASK, (chain >> END_BITS) & END_MASK, (chain >> LENGTH_SHIFT) & END_MASK


@cpu_rule
def count_strings(chains: Array, count: int, coins: Array, strings: Array, junctions: Array) -> int:
    """Fill in the numbers of strings of `coins`, and list those that are junctions. Returns how many are."""
    for coin in coins:
        strings[coin] = 0
    for k in range(count):
        one, other, _ = unpack_chain(chains[k])
        strings[one] += 1
        strings[other] += 1
    strings[GROUND] = strings[RING] = 0
    listed = 0
    for coin in coins:
        junctions[listed] = coin
        listed += strings[coin] > 0
    return listed


@cpu_rule
def _detach(chains: Array, count: int, coin: int) -> tuple[int, int]:
    """Take one chain of this coin out of the first `count`. Returns its other end and its length."""
    k = count - 1
    while ((chains[k] & END_MASK) != coin) & (((chains[k] >> END_BITS) & END_MASK) != coin):
        k -= 1
    one, other, length = unpack_chain(chains[k])
    chains[k] = chains[count - 1]
    return one + other - coin, length


@cpu_rule
def _add_separate_chain(chains: Array, count: int, length: int) -> tuple[int, int]:
    """Returns the new count of chains, and the coins that drop out of the position.

    Two rules simplify the position and keep its value, so that more positions meet in the table. Two short chains of
    one length cancel, as whoever is given the one opens the other. And long ones amalgamate (Buzzard and Ciere).
    """
    for k in range(count):
        one, _, more = unpack_chain(chains[k])
        if one == GROUND and more == length < LONG:
            chains[k] = chains[count - 1]
            return count - 1, 2 * length
        if one == GROUND and min(length, more) >= AMALGAMATED:
            chains[k] = pack_chain(GROUND, GROUND, length + more - AMALGAMATED)
            return count, AMALGAMATED
    chains[count] = pack_chain(GROUND, GROUND, length)
    return count + 1, 0


@cpu_rule
def join(chains: Array, count: int, coin: int) -> tuple[int, int]:
    """A coin has two strings left, so its chains become one. Returns the new count, and the coins that drop out."""
    one, length = _detach(chains, count, coin)
    if one == coin:
        chains[count - 1] = pack_chain(RING, RING, length + 1)
        return count, 0
    other, more = _detach(chains, count - 1, coin)
    if min(one, other) == GROUND:
        return _add_separate_chain(chains, count - 2, length + more + 1)
    chains[count - 2] = pack_chain(one, other, length + more + 1)
    return count - 1, 0


@cpu_rule
def cut(strings: Array, chains: Array, count: int, k: int) -> tuple[int, int, int]:
    """Open chain `k` and take away the coins that fall. `strings` has each junction's number of them.

    Returns the new count of chains, the coins that fall, and those that drop out.
    """
    one, other, given = unpack_chain(chains[k])
    count -= 1
    chains[k] = chains[count]
    lost = 2 if one == other else 1  # strings, at each end
    if one == other and strings[one] == 3:  # the junction falls too, with the chain behind it
        one, behind = _detach(chains, count, one)
        count -= 1
        given += 1 + behind
        other = one
        lost = 1
    dropped = 0
    for end in range(1 + (one != other)):
        coin = other if end else one
        if strings[coin] - lost == 2:
            count, more = join(chains, count, coin)
            dropped += more
    return count, given, dropped


@cpu_rule
def decline_cost(chain: int) -> int:
    """What declining this chain costs, once it is opened. One of two is opened in the middle, which forbids that."""
    one, _, length = unpack_chain(chain)
    if one == RING:
        return TWO_PAIRS
    return PAIR if length >= LONG else CANNOT_DECLINE


@cpu_rule
def take_all(graph: Array, free: Array, left: Array, before: Array, strings: Array) -> tuple[int, int, int]:
    """Take every coin that can be taken. Fills in the edges `left`, and each coin's strings `before` and after.

    `graph` is (edges, 2): the coins at the ends of each string.
    Returns the number of coins taken, the number that stay, and the cost of declining.
    """
    for coin in range(PLACES):
        before[coin] = 0
    for edge in range(len(free)):
        left[edge] = free[edge]
        for end in range(2):
            before[graph[edge, end]] += free[edge] * (graph[edge, end] != GROUND)
    for coin in range(PLACES):
        strings[coin] = before[coin]
    changed = True
    while changed:
        changed = False
        for edge in range(len(free)):
            one = graph[edge, 0]
            other = graph[edge, 1]
            if left[edge] and (strings[one] == 1 or strings[other] == 1):
                left[edge] = False
                changed = True
                strings[one] -= one != GROUND
                strings[other] -= other != GROUND
    taken = staying = 0
    for coin in range(GROUND):
        taken += (before[coin] > 0) & (strings[coin] == 0)
        staying += strings[coin] > 0
    return taken, staying, _cheapest_decline(graph, free, left, before, strings)


@cpu_rule
def _cheapest_decline(graph: Array, free: Array, left: Array, before: Array, strings: Array) -> int:
    """After `take_all`: the fewest of the taken coins that could have been left, to pass the move on.

    A run of coins that ends at the ground, or at a coin that stays, can be left with its last two. One that hangs
    free can be left as two pairs, if it has a string with more strings at both ends.
    """
    cost = CANNOT_DECLINE
    for edge in range(len(free)):
        if free[edge] and not left[edge] and cost != PAIR:
            inner = anchors = 0
            for end in range(2):
                coin = graph[edge, end]
                stays = coin == GROUND or strings[coin] > 0
                anchors += stays
                inner += not stays and before[coin] >= 2
            if inner + anchors == 2:
                cost = PAIR if anchors else TWO_PAIRS
    return cost


@cpu_rule
def list_chains(graph: Array, left: Array, strings: Array, chains: Array) -> tuple[int, int]:
    """The chains of the quiet position that `take_all` has left. Returns their count, and the coins that drop out."""
    count = dropped = 0
    for edge in range(len(left)):
        if left[edge]:
            chains[count] = pack_chain(graph[edge, 0], graph[edge, 1], 0)
            count += 1
    for coin in range(GROUND):
        if strings[coin] == 2:
            count, more = join(chains, count, coin)
            dropped += more
    return count, dropped
