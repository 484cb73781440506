"""Keeps each contender warm in a process of its own."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe
from pathlib import Path

import psutil
import pyspark

from benchmark.contenders import CONTENDERS, JDBC_DRIVERS, MASTER_VARIABLE, MASTERS, SETTINGS_VARIABLE
from tests.maven import fetched, jdk_home

ROOT = Path(__file__).parents[2]
COMET_FOLDER = ROOT / ".bench" / "comet"
#: Comet's newest release, with the newest Spark and the Java that it is built for.
COMET_JAR, COMET_SPARK, COMET_JAVA = (
    ("org.apache.datafusion", "comet-spark-spark4.1_2.13", "1.3.0"),
    "4.1.3",
    17,
)
_SERVE = "import benchmark.contenders; benchmark.contenders.serve()"
#: What any PySpark program needs here, to use this Python and to stay on loopback.
SPARK_ENVIRONMENT = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
MOST_SECONDS = 300


class NoResultError(Exception):
    """The contender failed, or its answer is not the expected one."""


def _comet():
    """Return the Python, the variables and the Spark settings for Comet, which has an environment of its own."""
    python, stamp = COMET_FOLDER / "bin" / "python", COMET_FOLDER / COMET_SPARK
    if not stamp.exists():
        print(f"Installing PySpark {COMET_SPARK} in {COMET_FOLDER}", file=sys.stderr)
        venv.create(COMET_FOLDER, clear=True, with_pip=True, symlinks=True)
        if subprocess.run([python, "-m", "pip", "install", "--quiet", f"pyspark=={COMET_SPARK}"]).returncode:
            sys.exit("Comet's PySpark did not install. To go without Comet, name the others in --peers.")
        stamp.touch()
    jar = str(fetched(*COMET_JAR))
    settings = {
        "spark.driver.extraClassPath": jar,
        "spark.executor.extraClassPath": jar,
        "spark.plugins": "org.apache.spark.CometPlugin",
        "spark.shuffle.manager": "org.apache.spark.sql.comet.execution.shuffle.CometShuffleManager",
        "spark.memory.offHeap.enabled": "true",
        "spark.memory.offHeap.size": "3g",
    }
    home = next(COMET_FOLDER.glob("lib/*/site-packages/pyspark"))
    return python, {"JAVA_HOME": str(jdk_home(COMET_JAVA)), "SPARK_HOME": str(home)}, settings


def _spark_sql():
    jar = fetched("org.apache.spark", "spark-avro_2.13", pyspark.__version__)
    settings = dict.fromkeys(
        ["spark.driver.extraClassPath", "spark.executor.extraClassPath"], f"{JDBC_DRIVERS}:{jar}"
    )
    # Debian's SQLite driver keeps its native library where only Debian's own Java looks.
    native = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/jni"
    settings |= dict.fromkeys(["spark.driver.extraLibraryPath", "spark.executor.extraLibraryPath"], native)
    return sys.executable, {"SPARK_HOME": str(Path(pyspark.__file__).parent)}, settings


class Engine:
    """Its process starts with the first trial, and again after a crash or a trial that takes too long."""

    def __init__(self, contender, on="local", without_variables=()):
        """`on` is a key of MASTERS."""
        self.contender, self.process = contender, None
        set_up = {"comet": _comet, "spark-sql": _spark_sql}.get(contender, lambda: (sys.executable, {}, {}))
        self._python, variables, settings = set_up()
        self._variables = variables | {MASTER_VARIABLE: MASTERS[on], SETTINGS_VARIABLE: json.dumps(settings)}
        self._without_variables = without_variables

    def _start(self):
        self._connection, other_end = Pipe()
        environment = os.environ | SPARK_ENVIRONMENT | self._variables
        with other_end:
            self.process = psutil.Popen(
                [self._python, "-c", _SERVE, str(other_end.fileno())],
                env={
                    name: value for name, value in environment.items() if name not in self._without_variables
                },
                pass_fds=[other_end.fileno()],
                stdout=subprocess.DEVNULL,
            )

    def seconds(self, trial):
        return self.call(CONTENDERS[self.contender], trial)[0]

    def call(self, function, *arguments, **options):
        """Return the seconds that the call takes in the engine's process, and its result."""
        if not self.process:
            self._start()
        try:
            self._connection.send(partial(function, *arguments, **options))
            if not self._connection.poll(MOST_SECONDS):
                self._kill()
                raise NoResultError(f"too slow: stopped after {MOST_SECONDS} s")
            reply = self._connection.recv()
        except EOFError, ConnectionError:
            self._kill()
            raise NoResultError("fails: its process died") from None
        if isinstance(reply, str):
            raise NoResultError(f"fails: {' '.join(reply.split())[:300]}")
        return reply

    def _kill(self):
        with suppress(psutil.NoSuchProcess):
            for process in [*self.process.children(recursive=True), self.process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *details):
        if self.process:
            try:
                self._connection.send(None)
                self.process.wait(20)
                self.process = None
            except ConnectionError, psutil.TimeoutExpired:
                self._kill()
