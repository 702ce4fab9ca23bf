"""Exact Shapley values of trees, in which an absent feature takes a background row's value.

A leaf is reached if some a players are present and some b others absent. Its value v then adds
v (a − 1)! b! / (a + b)! to each of the first, and −v a! (b − 1)! / (a + b)! to each of the others
(Lundberg et al., 2020). So a walk forks only where the row and the background row part ways.
"""

import numpy as np
from scipy.special import beta

from skensemble._data.matrix import Matrix, value_at
from skensemble._runtime.jit import Array, kernel
from skensemble._runtime.threads import ThreadPool
from skensemble._tree.format import Trees, goes_left
from skensemble._tree.predict.walk import walking_arrays

_UNDECIDED, _PRESENT, _ABSENT = 0, 1, 2
_FORK = np.dtype([(name, "i8") for name in ("player", "other_child", "n_present")])


def interventional_values(
    trees: Trees,
    matrix: Matrix,
    background: Matrix,
    players: Array,
    n_outputs: int,
    pool: ThreadPool,
) -> Array:
    """Return rows × players × outputs, as the mean over the background's rows."""
    n_players, arrays = int(players.max()) + 1, walking_arrays(trees)
    counts = np.arange(min(n_players, int(np.diff(trees.starts).max()) // 2) + 1)
    shares = beta(np.maximum(counts[:, None], 1), counts + 1) / background.n_rows
    found = np.zeros((matrix.n_rows, n_players, n_outputs))

    def work(row: int) -> None:
        room = np.zeros(n_players, np.uint8), np.empty(n_players, _FORK)
        _explain(*arrays, players, shares, matrix, row, background, *room, found[row])

    pool.each(work, range(matrix.n_rows))
    return found


@kernel
def _explain(
    nodes: Array,
    category_sets: Array,
    starts: Array,
    values: Array,
    outputs: Array,
    players: Array,
    shares: Array,
    matrix: Matrix,
    row: int,
    background: Matrix,
    states: Array,
    forks: Array,
    out: Array,
) -> None:
    for tree in range(outputs.size):
        root = starts[tree]
        for other in range(background.n_rows):
            at = n_forks = a = 0
            while True:
                node = nodes[root + at]
                if node.left:
                    player = players[node.feature]
                    mine = not goes_left(node, category_sets, value_at(matrix, row, node.feature))
                    its = not goes_left(
                        node, category_sets, value_at(background, other, node.feature)
                    )
                    if mine != its and states[player] == _UNDECIDED:
                        fork, states[player] = forks[n_forks], _PRESENT
                        fork.player, fork.other_child, fork.n_present = player, node.left + its, a
                        n_forks, a = n_forks + 1, a + 1
                    at = node.left + (its if states[player] == _ABSENT else mine)
                    continue
                for k in range(n_forks):
                    player, b = forks[k].player, n_forks - a
                    share = shares[a, b] if states[player] == _PRESENT else -shares[b, a]
                    for column in range(values.shape[1]):
                        out[player, outputs[tree] + column] += share * values[root + at, column]
                while n_forks and states[forks[n_forks - 1].player] == _ABSENT:
                    n_forks -= 1
                    states[forks[n_forks].player] = _UNDECIDED
                if not n_forks:
                    break
                fork = forks[n_forks - 1]
                states[fork.player], at, a = _ABSENT, fork.other_child, fork.n_present
