"""A graph network, which values each move of a position that is shown as links between nodes.

It passes messages between links and nodes. It cannot tell a position from its mirror images, or from any other with the
same graph, so it learns from far fewer games than a convolutional network.
"""

import torch
from torch import nn
from torch.nn import functional

from neuro_agents.policies.boards import BoardNetwork
from neuro_envs.core.graph_planes import (
    AMOUNT,
    FACT,
    FORCED,
    GRAPH_PLANES,
    GROUND,
    LINK,
    MOVE,
    ONE_END,
    ROLE,
    TOKEN,
    TOKENS,
)
from neuro_envs.kit import Layout

# Pooling is a sum, which can count, up to `POOL_LINKS` links. Beyond, it is a mean, which stays bounded.
POOL_LINKS = 32
POOL_GAIN = 8  # the sum is multiplied by this, over the larger of `POOL_LINKS` and the number of links
NO_MOVE = -30.0  # the score of an action that the observation does not offer

# The square matrices of a round of messages, and its biases. Each IN and OUT make a small network.
MATRICES = 7
POOL_IN, POOL_OUT, NODE_IN, NODE_OUT, LINK_IN, LINK_OUT, GATE = range(MATRICES)
BIASES = 3
POOL_BIAS, CONTEXT_BIAS, NODE_BIAS = range(BIASES)


class GraphNetwork(BoardNetwork):
    """`depth` rounds of messages, each of `filters` numbers. `tanh` of a move's score is its expected outcome.

    Matrices are stored as (inputs, outputs). `compiled_message_passing.py` has the same function for the search.
    """

    def __init__(self, planes: int, layout: Layout, filters: int, depth: int) -> None:
        super().__init__(planes, layout)
        self.tokens = nn.Parameter(torch.zeros(TOKENS, filters))
        self.slopes = nn.Parameter(torch.zeros(TOKENS, filters))  # what each unit of a token's amount adds
        self.matrices = nn.Parameter(torch.zeros(depth, MATRICES, filters, filters))
        self.biases = nn.Parameter(torch.zeros(depth, BIASES, filters))
        self.move_head = nn.Parameter(torch.zeros(filters))
        self.move_matrix = nn.Parameter(torch.zeros(filters, filters))  # how the facts change the `move_head`
        self.value_matrix = nn.Parameter(torch.zeros(filters, filters))
        self.value_head = nn.Parameter(torch.zeros(filters))

    def reset_parameters(self) -> None:
        """The residual branches start small, and the heads at zero."""
        scale = len(self.move_head) ** -0.5
        nn.init.normal_(self.tokens, std=0.3)
        nn.init.normal_(self.slopes, std=0.1)
        nn.init.normal_(self.matrices, std=scale)
        nn.init.normal_(self.value_matrix, std=scale)
        self.matrices.data[:, NODE_IN] /= 2  # a node sums three or four links
        self.matrices.data[:, LINK_OUT] /= 4

    def heads(self, boards: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scores, value_scores = self.raw_heads(boards)
        return scores, value_scores.tanh()

    def raw_heads(self, boards: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """A plane of the moves' scores, and the position's own score. All the graphs of a batch are joined into one."""
        count = boards.shape[0]
        pixels = boards[:, -GRAPH_PLANES:].flatten(2).transpose(1, 2)  # (boards, pixels, planes)
        roles = pixels[..., ROLE]
        fact_board, fact_pixel = torch.nonzero(roles == FACT).unbind(1)
        link_board, link_pixel = torch.nonzero(roles >= LINK).unbind(1)
        rows = pixels[link_board, link_pixel]
        # Each board's nodes, its ground included, follow those of the boards before it.
        ends = boards[:, ONE_END:].flatten(2).clamp(0, roles.shape[1] - 1)  # in range for any input
        is_node = torch.arange(roles.shape[1], device=boards.device) <= ends.amax((1, 2))[:, None]
        node_board, node_number = torch.nonzero(is_node).unbind(1)
        node_counts = is_node.sum(1)
        first_nodes = node_counts.cumsum(0) - node_counts
        one = ends[link_board, 0, link_pixel].long() + first_nodes[link_board]
        other = ends[link_board, 1, link_pixel].long() + first_nodes[link_board]
        is_junction = (node_number != GROUND)[:, None].to(boards.dtype)
        pool_scale = POOL_GAIN / (roles >= LINK).sum(1, keepdim=True).clamp(min=POOL_LINKS)

        facts = _sums(self._embed(pixels[fact_board, fact_pixel]), fact_board, count)
        links = self._embed(rows)
        for matrices, biases in zip(self.matrices.unbind(), self.biases.unbind(), strict=True):
            pool_in, pool_out, node_in, node_out, link_in, link_out, gate = matrices.unbind()
            pool_bias, context_bias, node_bias = biases.unbind()
            nodes = _sums(links, one, node_board.shape[0]).index_add_(0, other, links)
            pool = _sums(nodes, node_board, count) * (pool_scale / 2)  # each link has two ends
            # The facts gate the context. A product can flip its sign with a parity, which sums learn only slowly.
            gated = torch.addmm(facts + pool_bias, pool, pool_in).relu_() * (1 + facts @ gate)
            context = torch.addmm(context_bias, gated, pool_out)
            hidden = torch.addmm(node_bias, nodes, node_in).relu_() * is_junction
            messages = torch.addmm(context.index_select(0, node_board), hidden, node_out)
            received = messages.index_select(0, one) + messages.index_select(0, other)
            links = torch.addmm(links, torch.addmm(received, links, link_in).relu_(), link_out)

        move_heads = torch.addmm(self.move_head, facts, self.move_matrix).index_select(0, link_board)
        move_scores = torch.where(rows[:, ROLE] == MOVE, (links * move_heads).sum(1), NO_MOVE)
        scores = torch.full_like(roles, NO_MOVE).index_put((link_board, link_pixel), move_scores)
        # A position is worth its best move, plus a learned correction: of many doubtful moves, one often wins.
        pool = _sums(links, link_board, count) * pool_scale
        value_scores = scores.amax(1).detach() + torch.addmm(facts, pool, self.value_matrix).relu() @ self.value_head
        # A forced move is the only one on offer, and is worth what the position is.
        is_forced = roles == FORCED
        scores = torch.where(is_forced.any(1, keepdim=True), NO_MOVE, scores)
        scores = torch.where(is_forced, value_scores[:, None].clamp(min=NO_MOVE / 2), scores)
        return scores.reshape(count, *boards.shape[2:]), value_scores

    def _embed(self, rows: torch.Tensor) -> torch.Tensor:
        tokens = rows[:, TOKEN].long().clamp(0, TOKENS - 1)
        both = functional.embedding(tokens, torch.cat([self.tokens, self.slopes], 1))
        vectors, slopes = both.chunk(2, 1)
        return torch.addcmul(vectors, slopes, rows[:, AMOUNT, None])


def _sums(rows: torch.Tensor, groups: torch.Tensor, count: int) -> torch.Tensor:
    """The sum of the rows in each of `count` groups."""
    return rows.new_zeros(count, rows.shape[1]).index_add_(0, groups, rows)
