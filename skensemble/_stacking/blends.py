"""Rules that weigh members by their out-of-fold responses: members × rows × columns."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from skensemble._runtime.jit import Array

_CELLS_PER_BATCH = 2**22


class Likelihood:
    """The log-likelihood of the targets under any weighted mean of the members."""

    def __init__(self, responses: Array, y: Array, weight: Array, has_classes: bool) -> None:
        self.weight, self.has_classes = weight, has_classes
        # Members × targets × rows. Both are linear in the members: the true class's probability,
        # or else the residual.
        if has_classes and y.ndim == 1:
            terms = responses[:, np.arange(len(y)), y, None]
        else:
            terms = abs(1 - y - responses) if has_classes else responses - y.reshape(len(y), -1)
        self.terms = np.ascontiguousarray(terms.swapaxes(1, 2))

    def __call__(self, blends: Array) -> Array:
        batches = np.array_split(blends, -(-len(blends) * self.terms[0].size // _CELLS_PER_BATCH))
        blended = (np.einsum("bm,mtn->btn", batch, self.terms) for batch in batches)
        return np.concatenate([*map(self._of, blended)]).sum(axis=1)

    def _of(self, terms: Array) -> Array:
        if self.has_classes:
            return (np.log(np.maximum(terms, np.finfo(float).eps)) * self.weight).sum(axis=2)
        total = self.weight.sum()  # Gaussian, at each target's own variance of residuals.
        variance = np.maximum((terms**2 * self.weight).sum(axis=2) / total, np.finfo(float).tiny)
        return -total / 2 * (np.log(2 * np.pi * variance) + 1)


def model_averaging(likelihood: Likelihood, prior: Array) -> Array:
    """Weigh each member by its posterior probability of being the one true model."""
    with np.errstate(divide="ignore"):
        return softmax(np.log(prior) + likelihood(np.eye(prior.size)))


def model_combination(likelihood: Likelihood, prior: Array, n_draws: int, seed: int) -> Array:
    """Return the posterior mean of weight vectors drawn from a Dirichlet distribution."""
    draws = np.random.default_rng(seed).dirichlet(prior, n_draws)
    return np.einsum("b,bm->m", softmax(likelihood(draws)), draws)


def ensemble_selection(responses: Array, scorer: Callable[[Array], float], n_steps: int) -> Array:
    """Add the most helpful member again and again (Caruana, 2004), and keep the best step."""
    total, counts = np.zeros(responses.shape[1:]), np.zeros(len(responses))
    best, best_score = counts, -np.inf
    for size in range(1, n_steps + 1):
        scores = [scorer((total + member) / size) for member in responses]
        pick = int(np.argmax(scores))
        total += responses[pick]
        counts[pick] += 1
        if size == 1 or scores[pick] > best_score:
            best, best_score = counts / size, scores[pick]
    return best
