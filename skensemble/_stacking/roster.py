"""A list of named members, with scikit-learn's nested parameters and metadata routing."""

from collections import Counter
from typing import Annotated, Any, ClassVar, Self

from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from skensemble._estimator.base import Classifier
from skensemble._estimator.members import check_task
from skensemble._estimator.parameters import ESTIMATOR, NONE, estimator, instance, positional
from skensemble._estimator.reading import Learner
from skensemble._stacking.defaults import default_members


@estimator
class Roster(Learner):
    __metadata_request__fit: ClassVar = {"groups": True, "sample_weight": True}

    estimators: Annotated[
        Any,
        instance("list of (str, estimator)", list, tuple) | NONE,
        """The named members, which get X unchanged. One that is set to "drop" is left out. None
        is a `NewtonBoost`, two forests and a kernel ridge regression.""",
    ] = positional(None)

    def _named(self) -> dict[str, Any]:
        """Return what is well-formed of the members. Only `fit` may complain of the rest."""
        if self.estimators is None:
            return dict(default_members(isinstance(self, Classifier)))
        pairs = self.estimators if isinstance(self.estimators, list | tuple) else []
        return {pair[0]: pair[1] for pair in pairs if _is_pair(pair)}

    def _active(self) -> dict[str, Any]:
        return {name: member for name, member in self._named().items() if member != "drop"}

    def _members(self) -> list[Any]:
        return [member for member in self._active().values() if ESTIMATOR.allows(member)]

    def _check_members(self) -> None:
        pairs = self._named().items() if self.estimators is None else self.estimators
        if not all(map(_is_pair, pairs)) or not self._active():
            raise ValueError(
                "estimators must be a list of (name, estimator) pairs with at least one that is "
                f'not "drop". Got {self.estimators!r}.'
            )
        taken = Counter([*self.get_params(deep=False), *(name for name, _ in pairs)])
        for name, member in self._active().items():
            if taken[name] > 1 or "__" in name:
                raise ValueError(
                    f"The member name {name!r} must be unique, not a parameter, and without '__'."
                )
            if not ESTIMATOR.allows(member):
                raise ValueError(f"The member {name!r} is not an estimator: {member!r}.")
            if not isinstance(self, Classifier):  # Classes may be ordered, so a regressor can help.
                check_task(self, member, f"The member {name!r}")

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, those include each member and its parameters."""
        params = super().get_params(deep)
        for name, member in self._named().items() if deep else ():
            params.setdefault(name, member)
            if ESTIMATOR.allows(member):
                params |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A member's name replaces the member, and ``name__key`` sets its own."""
        self.estimators = params.pop("estimators", self.estimators)
        named = {k: v for k, v in self._named().items() if k not in self.get_params(deep=False)}
        if any(key.split("__")[0] in named for key in params):
            pairs = named.items() if self.estimators is None else self.estimators
            self.estimators = [(name, params.pop(name, member)) for name, member in pairs]
        return super().set_params(**params)

    def _routes(self) -> dict[str, Any]:
        return self._active()

    def get_metadata_routing(self) -> MetadataRouter:
        """Return how metadata other than weights and groups reaches the members and `cv`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(method_mapping=MethodMapping().add(caller="fit", callee="fit"), **self._routes())
        if hasattr(self.cv, "split"):
            router.add(cv=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        return router


def _is_pair(pair: Any) -> bool:
    return isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
