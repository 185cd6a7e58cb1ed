"""One training run, from its settings to its folder."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nlbp.backends import Hardware
from nlbp.driver.feeds import inputs_of
from nlbp.nettalk.coding import Coding
from nlbp.nettalk.lexicon import Entry
from nlbp.runs.files import Config
from nlbp.runs.folder import check_vacant, numbered_folder, open_folder
from nlbp.runs.history import Record
from nlbp.runs.run import Run
from nlbp_hdl.job import SATURATIONS
from nlbp_sim.backend import Backend
from nlbp_sim.twin import FixedModel

from .advice import advise, quantisation_cost
from .checked import Checked
from .datasets import Dataset
from .loop import Loop, with_measures
from .measures import measure
from .plan import Plan, make_plan
from .settings import GATEWARE, Settings
from .waveform import write_waveform

log = logging.getLogger(__name__)

RUNS = Path("runs")
_SAMPLE_WORDS = 8


@dataclass(frozen=True)
class Result:
    run: Run
    history: list[Record]
    #: What `nlbp train --json` prints.
    summary: dict[str, Any]
    #: A few training words, each as learned and as the lexicon has it.
    samples: tuple[tuple[Entry, Entry], ...] = ()


def train(
    settings: Settings | None = None,
    *,
    on_epoch: Callable[[Record], None] = lambda record: None,
    store: bool = True,
    **options: Any,
) -> Result:
    """Train as `nlbp train` does. `options` are `Settings`' fields, and override `settings`.

    With `store` off, there is no run folder.
    """
    return train_on((settings or Settings()).replace(**options), None, on_epoch, store)


def train_on(
    settings: Settings, data: Dataset | None, on_epoch: Callable[[Record], None], store: bool
) -> Result:
    started = time.perf_counter()
    if store and settings.out:
        check_vacant(settings.out, settings.resume, settings.overwrite)
    with ExitStack() as stack:
        hardware = Hardware.of(settings)
        plan = make_plan(settings, stack.enter_context(hardware), data)
        run, inputs = plan.run, inputs_of(plan.data.train)
        backend = hardware.open(run, inputs)
        verifies = settings.verify and settings.backend in GATEWARE
        if verifies:
            backend = Checked(backend, FixedModel(run.network, run.rule, run.formats))
        if settings.waveform:
            write_waveform(plan, hardware.config(run, inputs), settings.waveform)
        cost = quantisation_cost(plan) if run.weights and not run.floating else None

        folder = None
        if store:
            config = Config.of(run, plan.digests)
            path = settings.out or numbered_folder(RUNS, config, settings.resume)
            folder = stack.enter_context(
                open_folder(path, run, config, settings.resume, settings.overwrite)
            )
        checkpoint = folder.checkpoint() if folder else None
        loop = Loop(plan, backend, checkpoint, folder.save if folder else lambda _: None, on_epoch)
        state, stopped = loop.run()
        history = loop.history
        run = replace(
            run,
            state=replace(state, velocities=None),
            epochs=run.epochs + len(history),
            folder=folder.path if folder else None,
        )
        summary: dict[str, Any] = _summarise(plan, run, backend, history) | {
            "equals_golden_model": True if verifies else None,
            "stopped": stopped,
            "quantisation": cost,
            "warnings": advise(plan, run, history),
        }
        for warning in summary["warnings"]:
            log.warning("%s", warning)
        samples = _samples(plan, backend)
        summary["seconds"] = time.perf_counter() - started
        if folder:
            folder.finish(run, history, summary)
    return Result(run, history, summary | {"out": folder and str(folder.path)}, samples)


def _summarise(plan: Plan, run: Run, backend: Backend, history: list[Record]) -> dict[str, Any]:
    """Also fills in the last record's measures, if the monitor was off."""
    patterns = len(plan.data.train)
    train = measure(run, backend, plan.data.train)
    test = measure(run, backend, plan.data.test) if plan.data.test else None
    if history and history[-1].loss is None:
        history[-1] = with_measures(history[-1], train, test)
    delays, levels = zip(*run.rule.late_layers(run.network.topology), strict=True)
    cycles = [record.cycles for record in history if record.cycles is not None]
    return {
        "backend": plan.settings.backend,
        "network": str(run.network.topology),
        "epochs": len(history),
        "patterns": patterns,
        "engine": plan.settings.engine,
        "delays": list(delays),
        "error_levels": list(levels),
        "train_accuracy": train.accuracy,
        "test_accuracy": test.accuracy if test else None,
        "error": train.error,
        "test_error": test.error if test else None,
        "entropic_error": train.entropic_error,
        "loss": train.loss,
        "weights_sha256": run.weights_sha256,
        "cycles_per_pattern": sum(cycles) / len(cycles) / patterns if cycles else None,
        "saturations": {
            kind: sum(getattr(record, f"saturated_{kind}") for record in history)
            for kind in SATURATIONS
        },
        "unsettled": sum(record.unsettled for record in history),
    }


def _samples(plan: Plan, backend: Backend) -> tuple[tuple[Entry, Entry], ...]:
    coding, entries = plan.data.coding, plan.data.entries
    if not (entries and isinstance(coding, Coding)):
        return ()
    chosen = entries[:: -(-len(entries) // _SAMPLE_WORDS)]
    words = [entry.word for entry in chosen]
    learned = coding.decode(words, backend.outputs(coding.encode_words(words)))
    return tuple(zip(learned, chosen, strict=True))
