"""Free text as derived columns: a linear model's scores of its words, and the most telling words.

A training row's scores come from a model of other rows, or they would give its target away.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.special import ndtri
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import ridge_regression
from sklearn.preprocessing import normalize

from skensemble._data.categories import Categories
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import Source
from skensemble._runtime.jit import Array
from skensemble._runtime.native_threads import one_blas_thread

_MIN_TEXTS = 5  # A word of fewer different texts could identify them.
_MAX_WORDS, _MAX_FLAGS = 20_000, 24
_N_FOLDS, _PENALTY = 5, 2.0
_CHANCE = 0.002  # That a column of noise is taken for signal, by each of two tests.
_WORD = r"(?u)\b\w+\b"


@dataclass(frozen=True)
class Words:
    position: int
    vocabulary: tuple[str, ...]
    rarities: Array  # Each word's inverse document frequency.
    weights: Array  # Words × scores, and a last row for the intercepts.
    flagged: Array  # The words that get a column of their own.
    reads: ClassVar[str] = "words"

    @property
    def origins(self) -> list[tuple[int, ...]]:
        return [(self.position,)] * (self.weights.shape[1] + self.flagged.size)

    def names(self, labels: list[str]) -> list[str]:
        label, width = labels[self.position], self.weights.shape[1]
        scores = [f"{label}: word score{k if width > 1 else ''}" for k in range(width)]
        return [*(f"{label}: has {self.vocabulary[k]}" for k in self.flagged), *scores]

    def encode(self, source: Source) -> Array:
        return self.of_texts(texts := Categories.of(source.labels(self.position)))[texts.codes]

    def of_texts(self, texts: Categories) -> Array:
        """Return the columns for each distinct text, and last for a missing one."""
        present = self.find(texts)
        scores = _tf_idf(present, self.rarities) @ self.weights[:-1] + self.weights[-1]
        return np.hstack([present[:, self.flagged].toarray(), scores])

    def find(self, texts: Categories) -> Any:
        return self._vectorizer.transform([*texts.names, ""])

    @cached_property
    def _vectorizer(self) -> CountVectorizer:
        return CountVectorizer(vocabulary=self.vocabulary, binary=True, token_pattern=_WORD).fit([])


class TextRows:
    """The training rows of a column of text, in an order that depends on their content alone."""

    def __init__(self, texts: Categories, dataset: Dataset, targets: Array, weight: Array) -> None:
        codes = texts.codes[dataset.rows]
        units = codes if dataset.groups is None else dataset.groups
        order = np.lexsort([weight, *targets.T, units, codes])
        self.texts, self.rows, self.codes = texts, dataset.rows[order], codes[order]
        self.weight = weight[order] / weight[order].mean()
        centred = targets[order] - np.average(targets[order], 0, self.weight)
        self.targets = centred / (abs(centred).max() or 1.0)
        # Equal texts share a fold, or their scores would differ by their own targets.
        units = np.unique(units[order], return_inverse=True)[1]
        self.folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % _N_FOLDS

    def learn(self, position: int) -> tuple[Words, Array] | None:
        """Return the words, and their columns for the table; or None, if they say nothing."""
        used, vectorizer = np.unique(self.codes), CountVectorizer(binary=True, token_pattern=_WORD)
        # With a word more than the texts hold, there is always one.
        present = vectorizer.fit_transform([*np.array([*self.texts.names, ""], object)[used], "_"])
        n_texts = present[:-1].getnnz(axis=0)
        kept = np.flatnonzero((n_texts >= _MIN_TEXTS) & (n_texts < np.count_nonzero(used >= 0)))
        kept = np.sort(kept[np.argsort(-n_texts[kept], kind="stable")[:_MAX_WORDS]])
        if not kept.size or not self.targets.any():
            return None
        by_row = present[:, kept][used.searchsorted(self.codes)]
        rarities = 1 + np.log(used.size / n_texts[kept])
        features = _tf_idf(by_row, rarities)
        scores, flagged = self._left_out_scores(features), self._telling_words(by_row)
        if not flagged.size and not self._follow_targets(scores):
            return None
        vocabulary = tuple(vectorizer.get_feature_names_out()[kept])
        words = Words(position, vocabulary, rarities, self._fit(features, slice(None)), flagged)
        return words, self._columns(words, scores)

    def resume(self, words: Words) -> tuple[Words, Array]:
        """The same for words that an earlier fit has learned."""
        features = _tf_idf(words.find(self.texts)[self.codes], words.rarities)
        return words, self._columns(words, self._left_out_scores(features))

    def _columns(self, words: Words, scores: Array) -> Array:
        columns = words.of_texts(self.texts)[self.texts.codes]
        columns[self.rows, words.flagged.size :] = scores
        return columns

    def _fit(self, features: Any, rows: Any) -> Array:
        X = sparse.hstack([features[rows], np.ones((self.weight[rows].size, 1))], "csr")
        with one_blas_thread():  # Its last bits depend on its threads.
            found = ridge_regression(
                X, self.targets[rows], _PENALTY, sample_weight=self.weight[rows], solver="sparse_cg"
            )
        return found.reshape(-1, X.shape[1]).T

    def _left_out_scores(self, features: Any) -> Array:
        scores = np.zeros(self.targets.shape)
        for fold in np.unique(self.folds) if np.ptp(self.folds) else ():
            weights = self._fit(features, self.folds != fold)
            scores[self.folds == fold] = features[self.folds == fold] @ weights[:-1] + weights[-1]
        return scores

    def _follow_targets(self, scores: Array) -> bool:
        products = (scores * self.targets).sum(axis=1) * self.weight
        # Two rows each teach the other, so each product of their targets counts twice.
        return products.sum() > -ndtri(_CHANCE) * np.sqrt(2 * np.square(products).sum())

    def _telling_words(self, present: Any) -> Array:
        """List those whose rows' targets differ most, if by more than chance."""
        pulls, share = self.targets * self.weight[:, None], present.T @ self.weight / self.rows.size
        squares = np.square(pulls)
        # The larger of two estimates, as a few rows may all be alike, or hold an extreme target.
        usual = np.outer(present.T @ np.square(self.weight), np.square(self.targets).mean(axis=0))
        own = (present.T @ squares) * (1 - 2 * share[:, None]) + np.outer(share**2, squares.sum(0))
        variances = np.maximum(own, usual * (1 - share[:, None]))
        t = (abs(present.T @ pulls) / np.sqrt(np.maximum(variances, 1e-300))).max(axis=1)
        best = np.argsort(-t, kind="stable")[:_MAX_FLAGS]
        return np.sort(best[t[best] > -ndtri(_CHANCE / 2 / variances.size)])


def _tf_idf(present: Any, rarities: Array) -> Any:
    return normalize(sparse.csr_array(present.multiply(rarities)))
