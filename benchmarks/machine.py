"""The hardware, versions and BLAS kernels behind a run's figures."""

import platform
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import joblib
import psutil
from threadpoolctl import threadpool_info

from benchmarks.bench import Bench
from benchmarks.child import in_child
from benchmarks.report import table

PACKAGES = ("skkernel", "scikit-learn", "numpy", "scipy", "numba", "cvxopt", "dask")


def describe(bench: Bench) -> Iterator[str]:
    facts = {
        "CPU": f"{cpu_name()}, {joblib.cpu_count()} cores",
        "memory": f"{psutil.virtual_memory().total / 1e9:.0f} GB",
        "system": f"{platform.system()}, Python {platform.python_version()}",
        "packages": ", ".join(f"{name} {version(name)}" for name in PACKAGES),
        "BLAS": "; ".join(
            f"{pool['internal_api']} {pool['version']}, "
            f"{pool.get('architecture', 'default')} kernel, "
            f"{pool['num_threads']} threads"
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        ),
        "data": "public data sets" if bench.data else "shipped or generated",
    }
    if bench.intelex:
        facts["scikit-learn-intelex"] = in_child(
            metadata.version, "scikit-learn-intelex", python=bench.intelex
        )
    yield "## Machine"
    yield table([{"item": item, "value": value} for item, value in facts.items()])
    yield "A ratio under *vs* is the peer's time over ours: above 1×, ours is faster."


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return found[1] if found else platform.processor() or platform.machine()


def version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"
