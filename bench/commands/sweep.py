"""Choosing among a sweep's settings on validation, so that only the winner sees the test set."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from bench.errors import BenchError
from bench.planning import validation
from bench.planning.plan import Plan
from bench.report.grouping import grouped
from bench.report.sheet import assignments
from bench.report.text import aligned
from bench.schema.records import StageConfig
from bench.store import Store
from bench.support.console import notice


def candidates(plans: Sequence[Plan]) -> list[Plan]:
    """The plans, with what will choose among them in their supervision. Those of a method must be validated alike."""
    for sweep in _sweeps(plans):
        checks = [config.validation for config in map(_validated, sweep) if config.validation]
        if any((one.reads, one.metric) != (checks[0].reads, checks[0].metric) for one in checks):
            raise BenchError(
                f"The sweep's runs of {sweep[0].entry.label} are validated on different things, so validation cannot "
                "rank them. Give validate_on one value."
            )
    return [plan if plan.entry.control else _marked(plan) for plan in plans]


def unscored(plans: Sequence[Plan]) -> list[Plan]:
    return [replace(plan, tests=[]) for plan in plans if not plan.entry.control]


def winners(store: Store, plans: Sequence[Plan]) -> list[Plan]:
    """Print each method's settings by their mean validation over seeds. Return the controls and the best's plans."""
    kept = [plan for plan in plans if plan.entry.control]
    for sweep in _sweeps(plans):
        check = _validated(sweep[0]).validation
        assert check
        ranked = []
        for seeds in grouped(sweep, lambda plan: plan.entry.recipe):
            results = [validation.result(store.folder(_validated(plan))) for plan in seeds]
            if all(results):
                ranked.append((fmean(result.value for result in results if result), seeds))
        if not ranked:
            raise BenchError(f"No setting of {sweep[0].entry.label} finished with every seed, so none is scored.")
        ranked.sort(key=lambda one: one[0], reverse=not check.lower_is_better)
        rows = [[" ".join(assignments(seeds[0].entry.settings)), f"{mean:.4g}"] for mean, seeds in ranked]
        heading = [f"{sweep[0].entry.label} on {check.reads.frames} validation frames", validation.VAL + check.metric]
        notice("\n".join([*aligned([heading, *rows], rule=True), "Only the first is scored on the test set."]))
        kept += ranked[0][1]
    return kept


def _sweeps(plans: Sequence[Plan]) -> list[list[Plan]]:
    methods = (plan for plan in plans if not plan.entry.control)
    return list(grouped(methods, lambda plan: (plan.entry.task, plan.entry.method, plan.entry.ablation)))


def _validated(plan: Plan) -> StageConfig:
    """The stage that predicts, which is the one whose validation speaks for the run."""
    config = plan.jobs[-1].config
    if config.validation is None:
        raise BenchError(
            f"--best-on-validation ranks by the last stage's validation, and {plan.entry.label} has none. "
            "Add --set validate_every=STEPS."
        )
    return config


def _marked(plan: Plan) -> Plan:
    configs = [job.config for job in plan.jobs]
    mark = validation.supervision(configs, swept=True)
    supervision = plan.entry.supervision.replace(validation.supervision(configs), "") + mark
    return replace(plan, entry=plan.entry.model_copy(update={"supervision": supervision}))
