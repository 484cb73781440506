"""Runs a plan where its options say."""

from typing import Any

from analytics.engine.settings import Progress
from analytics.launch.execution import execute
from analytics.launch.plan import Plan
from analytics.launch.result import Result


def run_plan(plan: Plan, spark: Any, progress: Progress | None, *, one_run: bool) -> Result:
    options = plan.request.options

    def open_backend() -> Any:
        from analytics.engine.backend import SparkBackend
        from analytics.engine.session import spark_context

        context = spark_context(spark, options.master, options.spark_conf, one_run=one_run)
        return SparkBackend(context, spark, plan.work.wiring, progress)

    return execute(plan, {}, open_backend)
