"""The one training loop of all back ends."""

import time
from collections.abc import Callable
from dataclasses import replace
from math import inf, isfinite

import numpy as np

from nlbp.runs.files import Checkpoint
from nlbp.runs.history import Record
from nlbp.settings.groups import GATEWARE, BackendName, MonitorSettings
from nlbp_hdl.errors import NlbpError
from nlbp_hdl.job import SATURATIONS
from nlbp_sim.backend import Backend, EpochReport, State
from nlbp_sim.compiled import FixedModel
from nlbp_sim.patterns import Data
from nlbp_sim.quantise import Quantiser

from .advice.remedies import Remedies
from .measures import Measures, measure
from .plan import Plan

CHECKPOINT_SECONDS = 10.0
_MOST_HALVINGS = 12
#: A run that keeps more than this share of its starting loss has learned little.
_CLOSE = 0.9
#: Epochs that go to the back end at once when nothing needs the weights in between.
_MOST_AT_ONCE = 1024


class Loop:
    """Trains from `checkpoint`, or from the start. `save` is called by elapsed time."""

    def __init__(
        self,
        plan: Plan,
        settings: MonitorSettings,
        backend: Backend,
        backend_name: BackendName,
        checkpoint: Checkpoint | None,
        save: Callable[[Checkpoint], None],
        on_epoch: Callable[[Record], None],
    ) -> None:
        self._plan, self._backend, self._save, self._on_epoch = plan, backend, save, on_epoch
        self._settings = settings
        self.history = list(checkpoint.history) if checkpoint else []
        self._best = checkpoint.best if checkpoint else None
        #: The weights after the last epoch of the history, if they have been read.
        self._state = checkpoint.state if checkpoint else None
        # A board would spend longer sending its weights than learning them.
        cheap = settings.monitor == "auto" and backend_name != "board"
        self._monitors = settings.watches or settings.monitor == "on" or cheap
        # Sending every output back takes gateware longer than learning does.
        self._judge = backend
        if backend_name in GATEWARE:
            self._judge = FixedModel(plan.run.network, plan.run.rule, plan.run.formats)
        #: The held-out loss after each epoch, with that of a trained start as epoch 0's.
        self._losses = {r.epoch: r.test_loss for r in self.history if r.test_loss is not None}
        if settings.patience and plan.run.weights and plan.data.test:
            backend.load(plan.run.state)
            start = backend.state()
            self._losses = {0: self._measure(start, plan.data.test).loss} | self._losses
            self._best = self._best or start
        if checkpoint:
            backend.load(checkpoint.state)
        else:
            plan.start(backend)

    def run(self, quick_epochs: int = 1) -> tuple[State, str | None]:
        """Returns the final weights, which the back end then holds, and why it stopped early.

        `quick_epochs` are known to take far less than the time between two checkpoints.
        """
        saved, at_once = time.monotonic(), min(quick_epochs, _MOST_AT_ONCE)
        try:
            while len(self.history) < self._plan.schedule.epochs and not self._reason():
                started = time.monotonic()
                if self._monitors:
                    self._monitored_epoch()
                else:
                    self._queue_epochs(at_once)
                    if time.monotonic() - started < CHECKPOINT_SECONDS / 8:
                        at_once = min(4 * at_once, _MOST_AT_ONCE)
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self._read_state()
                    self._checkpoint()
                    saved = time.monotonic()
            state = self._read_state()
        finally:
            self._checkpoint()
        if self._best:
            self._backend.load(self._best)
        elif self._plan.guards_start and self.history and (kept := self._better_start(state)):
            return kept
        return self._best or state, self._reason()

    def _better_start(self, end: State) -> tuple[State, str] | None:
        """The starting weights, if they do better on what was to be learned.

        Where that is close, the held-out patterns decide.
        """
        plan = self._plan
        parts = [plan.lessons, *filter(None, [plan.data.test])]
        after = [self._measure(end, part) for part in parts]
        plan.start(self._backend)
        start = self._backend.state()
        before = [self._measure(start, part) for part in parts]
        close = after[0].loss > _CLOSE * before[0].loss
        if not (before[0].beats(after[0]) or (close and before[-1].beats(after[-1]))):
            self._backend.load(end)
            return None
        return start, "the run did not improve on the starting weights, which are kept"

    def _read_state(self) -> State:
        self._state = self._state or self._backend.state()
        return self._state

    def _checkpoint(self) -> None:
        if self._state:
            self._save(Checkpoint(self._state, self.history, self._best))

    def _reason(self) -> str | None:
        if not self.history:
            return None
        settings, last = self._settings, self.history[-1]
        if last.step_share == 0:
            return "the line search found no step that lowers the loss"
        for limit, norm, name in (
            (settings.stop_change, last.change, "the weights' change"),
            (settings.stop_gradient, last.gradient_norm, "the gradient's norm"),
        ):
            if limit and norm is not None and norm < limit:
                return f"{name} fell below {limit:g}"
        best = min(self._losses, key=self._losses.__getitem__, default=last.epoch)
        if settings.patience and last.epoch - best >= settings.patience:
            when = f"after epoch {best}" if best else "at the start"
            return f"the held-out loss was lowest {when}, whose weights are kept"
        return None

    def _queue_epochs(self, count: int) -> None:
        first = len(self.history) + 1
        numbers = range(first, min(first + count, self._plan.schedule.epochs + 1))
        self._state, started = None, time.perf_counter()
        epochs = [self._plan.epoch(number) for number in numbers]
        for report in self._backend.train(self._plan.lessons, epochs):
            self.history.append(self._record(report, 1.0, time.perf_counter() - started))
            self._on_epoch(self.history[-1])
            started = time.perf_counter()

    def _monitored_epoch(self) -> None:
        plan, before = self._plan, self._read_state()
        record, after, train = (
            self._search(before) if self._settings.line_search else self._step(1.0)
        )
        changes = [new - old for new, old in zip(after.weights, before.weights, strict=True)]
        test = self._measure(after, plan.data.test) if plan.data.test else None
        record = with_measures(record, train, test)._replace(
            change=_norm(changes), gradient_norm=self._gradient_norm(record, changes, before)
        )
        best = self._best
        if self._settings.patience and test:
            best = after if test.loss < min(self._losses.values(), default=inf) else best
            self._losses[record.epoch] = test.loss
        # Ctrl-C between these would leave a checkpoint whose weights and history disagree.
        self._state = None
        self.history.append(record)
        self._best, self._state = best, after
        self._on_epoch(record)

    def _step(self, share: float) -> tuple[Record, State, Measures]:
        plan, started = self._plan, time.perf_counter()
        epoch = replace(plan.epoch(len(self.history) + 1, share), then_state=True)
        (report,) = self._backend.train(plan.lessons, [epoch])
        record = self._record(report, share, time.perf_counter() - started)
        after = self._backend.state()
        return record, after, self._measure(after, plan.data.train)

    def _measure(self, state: State, data: Data) -> Measures:
        """`state` is what the back end holds."""
        if self._judge is not self._backend:
            self._judge.load(state)
        return measure(self._plan.run, self._judge, data)

    def _search(self, before: State) -> tuple[Record, State, Measures]:
        """Backtracking: restore the weights, and have the core repeat the step at half the rate."""
        plan, run = self._plan, self._plan.run
        standing = self._measure(before, plan.data.train)
        lowest = self._lesson_loss(before, standing)
        share = min(1.0, 2 * self.history[-1].step_share) if self.history else 1.0
        for _ in range(_MOST_HALVINGS):
            record, after, train = self._step(share)
            if self._lesson_loss(after, train) < lowest:
                return record, after, train
            self._backend.load(before)
            share /= 2
            try:
                if not run.floating:
                    etas = plan.epoch(record.epoch, share).etas
                    Quantiser(run.network, run.rule, run.formats).learning(etas, run.rule.batch)
            except NlbpError:
                break  # the rate has rounded to zero
        return record._replace(step_share=0.0), before, standing

    def _lesson_loss(self, state: State, train: Measures) -> float:
        """The loss that a step lowers, which counts repeated rows as often as they come."""
        lessons = self._plan.lessons
        return (
            train.loss if lessons is self._plan.data.train else self._measure(state, lessons).loss
        )

    def _gradient_norm(self, record: Record, changes: list, before: State) -> float | None:
        """A full batch's plain step, without momentum's share, divided by its rate."""
        run = self._plan.run
        if run.rule.batch < len(self._plan.lessons) or not record.step_share:
            return None
        etas = self._plan.epoch(record.epoch, record.step_share).etas
        velocities = before.velocities or [0 * change for change in changes]
        return _norm(
            [
                (change - (1 - run.rule.momentum) * velocity) / etas[matrix.layer]
                for matrix, change, velocity in zip(
                    run.network.topology.matrices, changes, velocities, strict=True
                )
                if etas[matrix.layer]
            ]
        )

    def _record(self, report: EpochReport, share: float, seconds: float) -> Record:
        number, patterns = len(self.history) + 1, len(self._plan.lessons)
        if not isfinite(report.squared_error):
            rate = Remedies.of(self._plan.run.flags).rate
            raise NlbpError(f"training diverged in epoch {number}: lower {rate}")
        return Record._make(
            [
                *(number, self._plan.schedule.eta_in(number), share),
                *(report.squared_error / patterns, report.all_right / patterns),
                *(report.saturations.get(kind, 0) for kind in SATURATIONS),
                *(report.unsettled, report.cycles, seconds),
                *Record._field_defaults.values(),
            ]
        )


def with_measures(record: Record, train: Measures, test: Measures | None) -> Record:
    record = record._replace(
        train_accuracy=train.accuracy,
        error=train.error,
        entropic_error=train.entropic_error,
        loss=train.loss,
    )
    if test is None:
        return record
    return record._replace(test_accuracy=test.accuracy, test_error=test.error, test_loss=test.loss)


def _norm(arrays: list) -> float:
    return float(np.sqrt(sum(np.vdot(array, array) for array in arrays)))
