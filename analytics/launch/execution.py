"""The driver's side of a run: check, split, run, publish."""

import hashlib
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from analytics.contracts.stores import Batch, SchemaOutgrownError, Sizing, Source
from analytics.engine.code import code_digest
from analytics.errors import UsageError
from analytics.launch.inputs import Records, deal, name_inputs, task_count, weight_bytes
from analytics.launch.plan import Plan
from analytics.launch.result import Result
from analytics.launch.runner import Runner, total_counters
from analytics.launch.summary import Summary
from analytics.stores import catalog
from analytics.tasks import program
from analytics.tasks.backend import Backend
from analytics.tasks.blame import blame
from analytics.tasks.piles import Block, Pile
from analytics.tasks.stages import survey
from analytics.tasks.task import Task
from analytics.tasks.work import Report
from analytics.values.schemas import public

FINGERPRINT_VERSION = 1


def execute(
    plan: Plan, bound: Mapping[type, Any], open_backend: Callable[[], AbstractContextManager[Backend]]
) -> Result:
    """`open_backend` is called only when every check has passed."""
    started = time.monotonic()
    mapper = program.flatten(plan.steps)[0].mapper
    inputs = name_inputs(plan.request.inputs, list(mapper) if isinstance(mapper, Mapping) else None)
    located = {name: given for name, given in inputs.items() if isinstance(given, tuple)}
    if not plan.binds_source and not (inputs and all(located.values())):
        raise UsageError("No input was given. Name a file, a folder, a glob or a URL after the job.")
    plan = replace(plan, work=replace(plan.work, inputs=located))
    summary = Summary(output=plan.request.options.output, notes=plan.notes)
    driver = Task(plan.work, Report(), bound)
    with blame("The driver"), driver.container:
        sources = {name: driver.source(name) for name in located}
        for name, source in sources.items():
            _try_on_no_rows(plan, driver, name, source.sample())
        sink = driver.sink
        fingerprint = _fingerprint(plan, sources) if sink and len(sources) == len(inputs) else None
        if sink and fingerprint and plan.request.options.if_changed and sink.fingerprint() == fingerprint:
            return Result(replace(summary, skipped=True))
        places = [place for source in sources.values() for place in source.places()]
        ticket = sink.prepare([*places, *filter(None, [plan.work.lookup])]) if sink else None
        with open_backend() as backend:
            try:
                runner, outcome = _attempt(plan, backend, inputs, sources, bool(sink), ticket)
            except SchemaOutgrownError:
                _revise(plan, backend, sources)
                summary.notes.append(
                    "A column's type changed late in the input, so the input was read again."
                )
                runner, outcome = _attempt(plan, backend, inputs, sources, bool(sink), ticket)
        if sink:
            runner.release()
            schema = public(pl.DataFrame(schema=runner.schema), objects_as_text=True).schema
            sink.publish(outcome, schema, fingerprint)
    for report in runner.reports:
        summary.add(report)
    if summary.bad_records and plan.work.sample_records is None:
        summary.save_bad_records()
    summary.rows, summary.seconds = runner.rows, time.monotonic() - started
    return Result(summary, total_counters(runner.reports), runner.schema, None if sink else backend, outcome)


def _try_on_no_rows(plan: Plan, driver: Task, name: str, sample: Batch | None) -> None:
    """Run the steps that allow it on an empty batch, so that a wrong column is refused now."""
    if sample is None:
        return
    if plan.work.lookup:
        sample = replace(
            sample, frame=pl.LazyFrame(schema=driver.lookup.check(sample.frame.collect_schema()))
        )
    batches, shape = [sample], plan.work.shape
    for position in range(plan.dry_steps + (plan.dry_steps == len(driver.steps))):
        frames = driver.map(position, iter(batches), name)
        is_shaping = position == len(driver.steps)
        if (shape.order_by or shape.top) if is_shaping else program.shuffles(driver.steps[position]):
            exchange = driver.exchange(position)
            blocks = [
                Block.of(frame, folded=folded) for frame, folded in exchange.send(frames, driver.report.table)
            ]
            frames = exchange.receive(Pile(0, blocks), is_first=True)
        batches = list(map(Batch.of, frames))


def _distribute(
    plan: Plan, backend: Backend, inputs: Mapping[str, Any], sources: Mapping[str, Source]
) -> tuple[Any, int]:
    """Return the shares of every input, and how many buckets a shuffle of them should have."""
    options, datasets, total_bytes = plan.request.options, [], 0
    cores = options.partitions or backend.cores
    for name, given in inputs.items():
        if name in sources:
            splits = sources[name].splits(Sizing(int(options.split_size), cores))
            own_bytes = sum(map(weight_bytes, splits))
            tasks = options.partitions or task_count(own_bytes, cores, backend.task_bytes)
            datasets.append(backend.distribute(deal(name, splits, 1 if plan.work.sample_records else tasks)))
            total_bytes += own_bytes
        elif isinstance(given, Records):
            datasets.append(backend.distribute(given.shares(name)))
        else:
            datasets.append(backend.distribute_frame(name, given))
    return backend.union(datasets), options.partitions or task_count(total_bytes, cores, backend.task_bytes)


def _attempt(
    plan: Plan,
    backend: Backend,
    inputs: Mapping[str, Any],
    sources: Mapping[str, Source],
    writes: bool,
    ticket: Any,
) -> tuple[Runner, Any]:
    runner = Runner(plan, backend, *_distribute(plan, backend, inputs, sources))
    runner.run_steps()
    return runner, runner.write(ticket) if writes else runner.keep(is_last=True)


def _revise(plan: Plan, backend: Backend, sources: Mapping[str, Source]) -> None:
    shares, _ = _distribute(plan, backend, sources, sources)
    findings = backend.collect(backend.map(shares, partial(survey, plan.work, backend.bound)))
    for name, source in sources.items():
        source.revise([finding for own, finding in findings if own == name])


def _fingerprint(plan: Plan, sources: Mapping[str, Source]) -> str | None:
    work = plan.work
    locations = [location for own in work.inputs.values() for location in own] + [work.lookup or ""]
    # A table's fingerprint can cost a scan, so it is taken only on request.
    if any(map(catalog.is_table, locations)) and not plan.request.options.if_changed:
        return None
    parts = [source.fingerprint() for source in sources.values()] + [code_digest(work.wiring)]
    if work.lookup:
        lookup = catalog.open_source(
            [work.lookup], replace(work.read, input_format=None), Report().bad_records
        )
        parts.append(lookup.fingerprint())
        getattr(lookup, "close", str)()
    if None in parts:
        return None
    written = work.write and (work.write.format, work.write.partition_by)
    settings = (work.wiring, list(work.inputs), work.read, work.bad_records, work.on, work.shape, written)
    return f"{FINGERPRINT_VERSION}:{hashlib.sha256(repr((parts, settings)).encode()).hexdigest()}"
