"""How an observation shows a position as a graph, for a graph network and the search that uses it.

The last five planes describe the graph. Each pixel holds at most one *link*, which joins two nodes, or one *fact*
about the whole position. Nodes are numbered from 1 up, without gaps. Node 0 is the *ground*, where links end that
lead nowhere. A link at the pixel of an action may be a move.
"""

GRAPH_PLANES = 5

# Their indices, from the end.
ROLE = -5  # one of the roles below
TOKEN = -4  # which kind of link or fact it is: a whole number below `TOKENS`
AMOUNT = -3  # its size, of the order of 1
ONE_END = -2  # a link's nodes
OTHER_END = -1

NOTHING = 0
FACT = 1
FORCED = 2  # no link, but a move that is as good as any. The graph shows the position after all such moves.
LINK = 3
MOVE = 4  # a link that is also a move worth considering. At least one of them is optimal.

GROUND = 0
TOKENS = 64
