"""Named clusters: `conf/clusters/NAME.toml`."""

import os
import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit
from xml.etree import ElementTree

from pydantic import AfterValidator

from analytics.errors import AnalyticsError, UsageError, refuse_problems, suggest
from analytics.launch.options import known_master
from analytics.launch.settings_files import read_toml, settings_files
from analytics.wiring.parameters import convert_arguments

CONNECT_SECONDS = 3


@dataclass(frozen=True)
class Cluster:
    name: str
    master: Annotated[str, AfterValidator(known_master)]
    deploy_mode: Literal["client", "cluster"] = "client"
    description: str = ""
    #: A folder with core-site.xml, hdfs-site.xml and yarn-site.xml, relative to the profile.
    hadoop_conf: str | None = None
    #: The interpreter on the nodes.
    python: str = f"python{sys.version_info.major}.{sys.version_info.minor}"
    #: False where the nodes' Python already has the libraries.
    ship_libraries: bool = True
    jars: Sequence[str] = ()
    packages: Sequence[str] = ()
    repositories: Sequence[str] = ()
    conf: dict[str, Any] = field(default_factory=dict)

    @property
    def is_local(self) -> bool:
        return self.master.partition("[")[0] == "local"

    def spark_conf(self) -> dict[str, str]:
        lists = {
            "spark.jars": self.jars,
            "spark.jars.packages": self.packages,
            "spark.jars.repositories": self.repositories,
        }
        return {key: ",".join(values) for key, values in lists.items() if values} | _flat(self.conf)

    def environment(self) -> dict[str, str]:
        chosen = {
            "HADOOP_CONF_DIR": self.hadoop_conf,
            "PYSPARK_PYTHON": None if self.is_local else self.python,
        }
        return {name: value for name, value in chosen.items() if value}


def _flat(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """TOML reads an unquoted `spark.executor.cores` as nested tables."""
    flat: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat


def cluster_names() -> list[str]:
    return sorted({path.stem for path in settings_files("clusters")})


def list_clusters() -> list[Cluster]:
    return list(map(load_cluster, cluster_names()))


def load_cluster(name: str) -> Cluster:
    path = next((path for path in settings_files("clusters") if path.stem == name), None)
    if path is None:
        hint = suggest(name, cluster_names()) or f" Describe it in conf/clusters/{name}.toml."
        raise UsageError(f'No cluster is called "{name}".{hint}')
    problems: list[str] = []
    given = {key.replace("-", "_"): value for key, value in read_toml(path).items()}
    values: dict[str, Any] = convert_arguments(Cluster, given, problems) | {"name": name}
    if "master" not in given:
        problems.append(
            'it names no master. Add a line such as master = "spark://host:7077" or master = "yarn".'
        )
    if values.get("hadoop_conf"):
        values["hadoop_conf"] = str(path.parent / Path(values["hadoop_conf"]).expanduser())
        if not Path(values["hadoop_conf"], "core-site.xml").is_file():
            problems.append(f"hadoop_conf: {values['hadoop_conf']} holds no core-site.xml.")
    if "jars" in values:
        values["jars"] = [jar if ":" in jar else str(path.parent / jar) for jar in values["jars"]]
        problems += [
            f"jars: there is no {jar}." for jar in values["jars"] if ":" not in jar and not Path(jar).exists()
        ]
    if values.get("deploy_mode") == "cluster" and not str(values.get("master")).startswith(("yarn", "k8s:")):
        problems.append(
            'deploy_mode: Spark runs a Python driver on the cluster only on YARN or Kubernetes. Use "client".'
        )
    refuse_problems(str(path), problems)
    return Cluster(**values)


def check_reachable(master: str, conf: dict[str, str]) -> None:
    """Fail within seconds where Spark would try for minutes."""
    failures = []
    for address in _addresses(master, conf):
        try:
            url = urlsplit(f"//{address}")
            if not url.hostname or not url.port:
                raise ValueError
            socket.create_connection((url.hostname, url.port), CONNECT_SECONDS).close()
        except ValueError:
            raise UsageError(
                f'The master {master} has the address "{address}". Write it as HOST:PORT.'
            ) from None
        except OSError as error:
            failures.append(f"{address} ({error.strerror or error})")
        else:
            return
    if failures:
        raise AnalyticsError(
            f"The master {master} cannot be reached at {', '.join(failures)}. Check that it runs, and its address."
        )


def _addresses(master: str, conf: dict[str, str]) -> list[str]:
    if master.startswith("spark://"):
        return master.removeprefix("spark://").split(",")
    if master.startswith("k8s://"):
        address = master.rpartition("//")[2].partition("/")[0]
        return [address if ":" in address else f"{address}:443"]
    if master != "yarn":
        return []
    folder = os.environ.get("HADOOP_CONF_DIR") or os.environ.get("YARN_CONF_DIR")
    site = Path(folder or "", "yarn-site.xml")
    if not folder or not site.is_file():
        raise UsageError(
            "YARN needs a folder with yarn-site.xml. Name it as hadoop_conf in the cluster's profile."
        )
    try:
        properties = ElementTree.parse(site).iter("property")
    except ElementTree.ParseError as error:
        raise UsageError(f"{site} is not valid XML: {error}.") from None
    settings = {
        entry.findtext("name", "").strip(): entry.findtext("value", "").strip() for entry in properties
    }
    settings |= {key.removeprefix("spark.hadoop."): value for key, value in conf.items()}
    settings = {key: value for key, value in settings.items() if "${" not in value}
    addresses = [value for key, value in settings.items() if key.startswith("yarn.resourcemanager.address")]
    hosts = [value for key, value in settings.items() if key.startswith("yarn.resourcemanager.hostname")]
    return addresses or [f"{host}:8032" for host in hosts]
