"""For spark-submit. Takes the arguments of `analytics run` without JOB, which spark.analytics.wiring names."""

import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from analytics.cli.main import submitted_main  # noqa: E402

sys.exit(submitted_main())
