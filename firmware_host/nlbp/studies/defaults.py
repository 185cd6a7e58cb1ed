"""Sets the default rates beside the best that a search finds, job by job."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, sqrt
from pathlib import Path
from typing import Any

import numpy as np

from nlbp.boards.backends import Hardware
from nlbp.settings.whole import Settings
from nlbp.training.advice.setback import trial
from nlbp.training.plan import Plan, check_rates, make_plan
from nlbp.training.scores import linear_error
from nlbp_hdl.errors import NlbpError

from .suite import Job

#: The search moves one factor at a time by each of these, as long as that helps.
_FACTORS = 4.0, 2.0


def judge_defaults(jobs: dict[str, Job], seeds: int, tune: bool) -> Iterator[dict[str, Any]]:
    """A row for each job. Its figure is held out if the job holds rows out, and a mean over seeds.

    That is the accuracy, or else the RMSE as a multiple of the linear fit's.
    """
    for name, job in jobs.items():
        with tempfile.TemporaryDirectory() as folder:
            settings = Settings(**job(Path(folder)), backend="fixed")
            plan = make_plan(settings, Hardware.of(settings))
        yield _row(name, plan, seeds, tune)


def _row(name: str, plan: Plan, seeds: int, tune: bool) -> dict[str, Any]:
    data = plan.data.test or plan.data.train
    linear = None if plan.run.network.output else linear_error(plan.data.train, data)

    def figure(factors: Sequence[float]) -> float:
        """Lower is better."""
        tried = _scaled(plan, factors)
        try:
            check_rates(tried)
        except NlbpError:
            return inf
        schedules = (tried.schedule.replace(seed=seed) for seed in range(seeds))
        ends = [trial(replace(tried, schedule=each), each.epochs, data) for each in schedules]
        return float(
            np.mean([sqrt(e.error / linear) if linear else -(e.accuracy or 0) for e in ends])
        )

    factors = [1.0] * (len(plan.run.network.layers) + 2)
    default = best = figure(factors)
    for step in _FACTORS * tune:
        for place in range(len(factors)):
            for change in step, 1 / step:
                while True:
                    moved = [x * change if at == place else x for at, x in enumerate(factors)]
                    if (found := figure(moved)) >= best:
                        break
                    factors, best = moved, found
    return {
        "job": name,
        "network": str(plan.run.network.topology),
        "figure": "RMSE / linear" if linear else "accuracy",
        "default": abs(default),
        "tuned": abs(best) if tune else None,
        "factors": factors if tune else None,
    }


def _scaled(plan: Plan, factors: Sequence[float]) -> Plan:
    """They multiply each layer's rates, then all the final rates, then λ."""
    *layers, final, nudge = factors
    schedule, rule = plan.schedule, plan.run.rule
    rates = {
        "layer_eta": np.multiply(schedule.layer_eta or (), layers).tolist(),
        "layer_eta_final": (np.multiply(schedule.layer_eta_final or (), layers) * final).tolist(),
    }
    run = replace(plan.run, rule=replace(rule, lambda_=rule.lambda_ * nudge))
    return replace(plan, run=run, schedule=schedule.completed(rates))


def line(row: dict[str, Any]) -> str:
    form = "{:8.1%}" if row["figure"] == "accuracy" else "{:8.2f}"
    figures = [form.format(row[key]) for key in ("default", "tuned") if row[key] is not None]
    return f"{row['job']:20}{row['network']:12}{row['figure']:14}{''.join(figures)}"


HEADING = f"{'job':20}{'network':12}{'figure':14}{'default':>8}{'tuned':>8}"
