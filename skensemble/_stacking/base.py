"""Named members, with scikit-learn's nested parameters and metadata routing."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from skensemble._estimator.base import BaseEnsemble, narrowed_to, with_several_targets
from skensemble._estimator.members import check_task
from skensemble._estimator.rules import ESTIMATOR
from skensemble._runtime.jit import Array
from skensemble._stacking.defaults import default_members


@dataclass(frozen=True)
class NamedEstimators:
    """The parameter `estimators`. Only `fit` may complain of what is malformed in it."""

    given: Any
    has_classes: bool

    @property
    def pairs(self) -> Any:
        return (
            default_members(regression=not self.has_classes) if self.given is None else self.given
        )

    @property
    def named(self) -> dict[str, Any]:
        pairs = self.pairs if isinstance(self.pairs, list | tuple) else []
        return {pair[0]: pair[1] for pair in pairs if _is_pair(pair)}

    @property
    def active(self) -> dict[str, Any]:
        return {name: member for name, member in self.named.items() if member != "drop"}

    @property
    def needs_later(self) -> list[str]:
        """The default members' forests can be compiled while most of their booster is."""
        return ["growth", "forests"] if self.given is None else []

    def check(self, reserved: Any) -> None:
        if not all(map(_is_pair, self.pairs)) or not self.active:
            raise ValueError(
                "estimators must be a list of (name, estimator) pairs with at least one that is "
                f'not "drop". Got {self.given!r}.'
            )
        taken = Counter([*reserved, *(name for name, _ in self.pairs)])
        for name, member in self.active.items():
            if taken[name] > 1 or "__" in name:
                raise ValueError(
                    f"The member name {name!r} must be unique, not a parameter, and without '__'."
                )
            if not ESTIMATOR.allows(member):
                raise ValueError(f"The member {name!r} is not an estimator: {member!r}.")
            if not self.has_classes:  # Classes may be ordered, so there a regressor can help.
                check_task(member, False, f"The member {name!r}")


def _is_pair(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)


class BaseStack(BaseEnsemble):
    __metadata_request__fit: ClassVar = {"groups": True, "sample_weight": True}
    _has_classes: ClassVar[bool]  # Which default members to use.
    estimators: Any
    cv: Any

    @property
    def _members(self) -> NamedEstimators:
        return NamedEstimators(self.estimators, self._has_classes)

    @property
    def estimators_(self) -> list[Any]:
        """The fitted members."""
        return [member.model.estimator for member in self._model.members]

    @property
    def named_estimators_(self) -> Bunch:
        """The same by name, with "drop" for dropped ones."""
        fitted = {member.name: member.model.estimator for member in self._model.members}
        return Bunch(**{name: fitted.get(name, "drop") for name in self._model.names})

    @property
    def named_estimators(self) -> Bunch:
        """The members by name, as they were given."""
        return Bunch(**self._members.named)

    @property
    def oof_feature_names_(self) -> Array:
        """The names of the columns of `oof_predictions_`."""
        classes, names = getattr(self, "classes_", ()), []
        for member in self._model.members:
            parts = classes if len(classes) > 2 and member.method != "predict" else [None]
            parts = range(self._model.n_targets) if self._model.n_targets > 1 else parts
            names += [member.name if part is None else f"{member.name}_{part}" for part in parts]
        return np.array(names, object)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, those include each member and its parameters."""
        params = super().get_params(deep)
        for name, member in self._members.named.items() if deep else ():
            params.setdefault(name, member)
            if ESTIMATOR.allows(member):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A member's name replaces the member, and ``name__key`` sets its own."""
        self.estimators = params.pop("estimators", self.estimators)
        names = self._members.named.keys() - self.get_params(deep=False)
        if any(key.split("__")[0] in names for key in params):
            self.estimators = [(n, params.pop(n, member)) for n, member in self._members.pairs]
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how metadata other than weights and groups reaches the estimators and `cv`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        estimators = self._members.active | {"final_estimator": vars(self).get("final_estimator")}
        routes = {name: found for name, found in estimators.items() if found is not None}
        router.add(method_mapping=MethodMapping().add(caller="fit", callee="fit"), **routes)
        if hasattr(self.cv, "split"):
            router.add(cv=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        return router

    def __sklearn_tags__(self) -> Any:
        readers = [*self._members.active.values()]
        if vars(self).get("passthrough") is True:
            readers.append(vars(self)["final_estimator"])
        return narrowed_to(
            filter(ESTIMATOR.allows, readers), with_several_targets(super().__sklearn_tags__())
        )
