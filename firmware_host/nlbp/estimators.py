"""A classifier and a regressor for scikit-learn."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nlbp.boards.backends import Hardware
from nlbp.boards.driver.feeds import inputs_of
from nlbp.common.extras import require
from nlbp.data.curves.choice import choose_curve
from nlbp.data.datasets import Dataset
from nlbp.data.images.given import patterns_of
from nlbp.data.images.reading import wanted_shape
from nlbp.data.images.scale import Span, fitted
from nlbp.data.images.stack import bare_table, stacked
from nlbp.predicting.prediction import outputs
from nlbp.runs.run import Run
from nlbp.settings.whole import Settings
from nlbp.tables import DataTable, TableCoding, Task, table_from_arrays
from nlbp.tables.arrays import INPUT, TARGET
from nlbp.tables.coding import INPUT_RANGE
from nlbp.tables.outside import Outside
from nlbp.tables.pixels import Pixels
from nlbp.training.plan import make_plan
from nlbp.training.session import train_on
from nlbp_hdl.formats import Reals
from nlbp_sim.patterns import Patterns

require("sklearn", "sklearn")

from sklearn.base import (  # noqa: E402
    BaseEstimator,
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
)
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402

__all__ = ["NlbpClassifier", "NlbpRegressor"]

_HIDDEN = 32
_QUANTITIES = {"y_numeric": True, "multi_output": True, "allow_nd": True}


def _table(x: Reals, y: ArrayLike, pixels: Pixels | None) -> tuple[DataTable, list[str]]:
    """And its targets' names. Several are quantities, even where they look one-hot."""
    targets = np.reshape(y, (len(x), -1))
    if pixels:
        x = np.zeros((len(x), 1))  # the table is then only for the targets
    if targets.shape[1] == 1:
        return table_from_arrays(x, y), [TARGET]
    inputs = [f"{INPUT}{place}" for place in range(x.shape[1])]
    names = [f"{TARGET}{place}" for place in range(targets.shape[1])]
    return table_from_arrays(np.hstack([x, targets]), names=inputs + names), names


class _Estimator(BaseEstimator):
    """The parameters are `Settings`' fields, and `options` holds any of the others, such as
    `softmax`, `skip`, `narrow`, or `layers` in place of `hidden`.

    `X` is images if it has three or four axes, or if the option `shape` says so.

    After fitting, `run_` is the trained `Run`. `partial_fit` learns one epoch at the first rate,
    and keeps the scaling of the inputs that its first call saw.

    scikit-learn's scorers take no NaN, so by default a row that is out of range gets the answer of
    the range's edge, with a warning. `outside` may be "refuse", "clip" for no warning, or for a
    regressor "nan". `rows_outside` says which rows they are.
    """

    _task: Task

    def __init__(
        self,
        hidden: int | tuple[int, ...] = _HIDDEN,
        *,
        activation: Any = None,
        epochs: int = 50,
        eta: float | None = None,
        eta_final: float | None = None,
        momentum: float = 0.0,
        batch: int | str = 1,
        seed: int = 0,
        backend: str = "fixed",
        outside: str = "warn",
        options: dict[str, Any] | None = None,
    ) -> None:
        self.hidden, self.activation, self.epochs = hidden, activation, epochs
        self.eta, self.eta_final, self.momentum, self.batch = eta, eta_final, momentum, batch
        self.seed, self.backend, self.options = seed, backend, options
        self.outside = outside

    def _settings(self) -> Settings:
        parameters = self.get_params()
        options = parameters.pop("options") or {}
        choices = ["warn", "refuse", "clip", *["nan"] * (self._task == "regression")]
        if parameters.pop("outside") not in choices:
            raise ValueError(f"outside must be one of {choices}, not {self.outside!r}")
        if options.get("layers") is not None and self.hidden == _HIDDEN:
            del parameters["hidden"]
        return Settings(**parameters | {"monitor": "off"} | options)

    def _hardware(self) -> Hardware:
        settings = self._settings()
        return Hardware.of(settings)

    def _dataset(self, x: Reals, y: ArrayLike, classes: ArrayLike | None) -> Dataset:
        curve = choose_curve(self._settings())
        pixels: Pixels | None = None
        if (shape := wanted_shape(self._settings(), None)) or x.ndim > 2:
            stack = stacked(x, "X", shape)
            pixels = fitted(stack, Span.of(stack))
        table, targets = _table(x, y, pixels)
        coding = TableCoding.fit(
            table,
            targets,
            low=curve.low,
            high=curve.high,
            task=self._task,
            classes=classes,
            inputs=pixels,
        )
        patterns = self._encode(coding, x, table)
        assert patterns.targets is not None
        # A lone outlier has no part in the scale, and must not throw the weights either.
        return Dataset(coding, replace(patterns, targets=np.clip(patterns.targets, *INPUT_RANGE)))

    def _encode(
        self, coding: TableCoding, x: Reals, table: DataTable, targets: bool = True
    ) -> Patterns:
        if not coding.pixels:
            return coding.encode(table, targets)
        patterns = patterns_of(stacked(x, "X", coding.pixels.shape), coding.pixels, self.outside)
        return replace(patterns, targets=coding.targets(table)) if targets else patterns

    def _fit(self, x: Reals, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        result = train_on(self._settings(), self._dataset(x, y, classes), lambda _: None, False)
        self.run_: Run = result.run
        self.loss_curve_ = [record.online_error for record in result.history]
        return self

    def _partial_fit(self, x: Reals, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        known: Run | None = getattr(self, "run_", None)
        if known:
            table = _table(x, y, self._coding.pixels)[0]
            self._heed(Outside.of(self._coding, table, np.arange(len(table)), None))
            data = Dataset(self._coding, self._encode(self._coding, x, table))
        else:
            data, self.loss_curve_ = self._dataset(x, y, classes), []
        with self._hardware() as hardware:
            plan = make_plan(self._settings(), hardware, data)
            if known:
                plan = replace(plan, run=replace(known, rule=plan.run.rule))
            backend = hardware.open(plan.run, inputs_of(data.train))
            plan.start(backend)
            (report,) = backend.train(plan.lessons, [plan.epoch(1)])
            self.run_ = replace(plan.run, state=backend.state(), epochs=plan.run.epochs + 1)
        self.loss_curve_.append(report.squared_error / len(plan.lessons))
        return self

    @property
    def _coding(self) -> TableCoding:
        assert isinstance(self.run_.coding, TableCoding)
        return self.run_.coding

    def rows_outside(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Which rows are out of the network's range."""
        return self._forward(X)[1].mask

    def _forward(self, x: ArrayLike) -> tuple[Reals, Outside]:
        check_is_fitted(self)
        coding = self._coding
        rows = validate_data(self, x, reset=False, allow_nd=bool(coding.pixels))
        table = bare_table("X", len(rows)) if coding.pixels else table_from_arrays(rows)
        activities = outputs(self.run_, self._encode(coding, rows, table, False), self._hardware())
        return activities, Outside.of(coding, table, np.arange(len(table)), activities)

    def _outputs(self, x: ArrayLike) -> Reals:
        activities, beyond = self._forward(x)
        if self.outside == "nan":
            return np.where(beyond.mask[:, None], np.nan, activities)
        self._heed(beyond)
        return activities

    def _heed(self, beyond: Outside) -> None:
        if self.outside == "refuse":
            beyond.refuse()
        if self.outside != "clip":
            beyond.warn("They are clipped to its edge: see `outside` and `rows_outside`")


class NlbpClassifier(ClassifierMixin, _Estimator):
    __doc__ = _Estimator.__doc__
    _task = "classification"

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, labels = validate_data(self, X, y, allow_nd=True)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        return self._fit(x, *self._numbered(labels))

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        first = not hasattr(self, "run_")
        x, labels = validate_data(self, X, y, allow_nd=True, reset=first)
        check_classification_targets(labels)
        if first:
            self.classes_ = np.unique(labels if classes is None else classes)
        return self._partial_fit(x, *self._numbered(labels))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        activities = self._outputs(X)
        return self.classes_[self._coding.classes(activities)]

    def predict_proba(self, X: ArrayLike) -> Reals:
        activities = self._outputs(X)
        scores = self._coding.class_scores(activities) + 1e-9
        return scores / scores.sum(axis=1, keepdims=True)

    def _numbered(self, labels: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        if len(self.classes_) < 2:
            raise ValueError("a classifier needs two classes, and there is only one class")
        if len(unknown := np.setdiff1d(labels, self.classes_)):
            raise ValueError(f"{unknown} is not among the first call's classes, {self.classes_}")
        return np.searchsorted(self.classes_, labels), np.arange(len(self.classes_))


class NlbpRegressor(MultiOutputMixin, RegressorMixin, _Estimator):
    __doc__ = _Estimator.__doc__
    _task = "regression"

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        return self._fit(*validate_data(self, X, y, **_QUANTITIES))

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        first = not hasattr(self, "run_")
        x, targets = validate_data(self, X, y, **_QUANTITIES, reset=first)
        if not first and (count := targets.size // len(x)) != self._coding.output_count:
            raise ValueError(f"y has {count} targets, and had {self._coding.output_count} before")
        return self._partial_fit(x, targets)

    def predict(self, X: ArrayLike) -> Reals:
        activities = self._outputs(X)
        return self._coding.values(activities)
