"""The steps of a fit as others see them: scikit-learn's callbacks, and the bar of `verbose`.

This is the only file that uses the private names of `sklearn.callback`.
"""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

from sklearn import get_config
from sklearn.utils.metadata_routing import get_routing_for_object
from tqdm import tqdm

from skensemble._data.prepare import FitArgs
from skensemble._runtime.threads import CORE_BUDGET

#: The attributes that scikit-learn sets on an estimator for its callbacks, and only during a fit.
CALLBACKS = ("_skl_callbacks", "_parent_callback_ctx")
DURING_FIT = ("_callback_fit_ctx", "_skl_callbacks_to_teardown")

#: A fit has either a single loop, or one for each of these. The second tuning is rare.
PHASES = ("tuning", "tuning", "refit")


class Step(NamedTuple):
    """What a loop yields after each round or member."""

    loss: float | None
    is_last: bool


#: Gives an estimator the fitted attributes that it would have if the fit ended now.
Publish = Callable[[Any], None]


class Progress:
    def __init__(self, estimator: Any, args: FitArgs, val: FitArgs | None) -> None:
        self.estimator, self.budget = estimator, CORE_BUDGET.get()
        self.has_callbacks = CALLBACKS[0] in vars(estimator)
        self.is_verbose = bool(vars(estimator).get("verbose"))
        self.at_begin, self.at_end = (
            _hook_arguments(estimator, hook, args, val)
            for hook in ("on_fit_task_begin", "on_fit_task_end")
        )
        self.root: Any = None

    @property
    def is_watched(self) -> bool:
        return self.has_callbacks or self.is_verbose

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self.root is not None and error is None:
            self.root.call_on_fit_task_end(**self.at_end, reconstruction_attributes={})

    def check(self) -> None:
        """Raise, in any thread, if the ensemble that this fit is a member of has given up."""
        if self.budget:
            self.budget.check()

    def run(
        self,
        steps: Iterator[Step],
        unit: str,
        total: int | None,
        publish: Publish,
        phase: str | None = None,
    ) -> bool:
        """Take the steps of a loop, and return whether a callback has stopped it."""
        if not self.is_watched:
            for _ in steps:
                self.check()
            return False
        parent, is_stopped = self._begin(total, phase), False
        ending = {"reconstruction_attributes": functools.partial(self._snapshot, publish)}
        title = " ".join(filter(None, [type(self.estimator).__name__, phase]))
        with _Bar(desc=title, total=total, unit=unit, disable=not self.is_verbose) as bar:
            for _ in itertools.count() if total is None else range(total):
                task = parent and parent.subcontext(unit).call_on_fit_task_begin(**self.at_begin)
                step = next(steps)
                self.check()
                if step.loss is not None:
                    bar.set_postfix_str(f"loss={step.loss:.5g}", refresh=False)
                bar.update()
                is_stopped = bool(task and task.call_on_fit_task_end(**self.at_end, **ending))
                if is_stopped or step.is_last:
                    break
        if parent and phase:
            is_stopped |= parent.call_on_fit_task_end(**self.at_end, **ending)
        return is_stopped

    def _begin(self, total: int | None, phase: str | None) -> Any:
        """Return the callbacks' context of a loop, if there are callbacks."""
        if self.has_callbacks and self.root is None:
            n_tasks = len(PHASES) if phase else total
            self.root = self.estimator._init_callback_context(max_subtasks=n_tasks)
            self.root.call_on_fit_task_begin(**self.at_begin)
        if self.root is None or not phase:
            return self.root
        context = self.root.subcontext(phase, max_subtasks=total)
        return context.call_on_fit_task_begin(**self.at_begin)

    def _snapshot(self, publish: Publish) -> dict[str, Any]:
        publish(twin := copy.copy(self.estimator))
        return vars(twin)


def _hook_arguments(
    estimator: Any, hook: str, args: FitArgs, val: FitArgs | None
) -> dict[str, Any]:
    metadata = {"sample_weight": args.sample_weight}
    metadata |= {"qid": args.groups} if args.groups_name == "qid" else {}
    callbacks = vars(estimator).get(CALLBACKS[0])
    # From scikit-learn 1.10 on, callbacks request metadata, and may be given only that.
    if hasattr(callbacks, "get_metadata_routing") and get_config()["enable_metadata_routing"]:
        if val:
            metadata |= {"X_val": val.X, "y_val": val.y, "sample_weight_val": val.sample_weight}
        requested = get_routing_for_object(callbacks).consumes(hook, metadata)
        metadata = {name: metadata[name] for name in requested}
    metadata = {name: values for name, values in metadata.items() if values is not None}
    return {"estimator": estimator, "X": args.X, "y": args.y, "metadata": metadata}


class _Bar(tqdm):
    monitor_interval = 0  # No thread may outlive the fit.
