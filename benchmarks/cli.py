"""The command line: choose sections, print them and save them."""

import argparse
import importlib
import time
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks import machine
from benchmarks.bench import Bench
from benchmarks.data import PROBLEMS

SECTIONS = (
    "svc",
    "reference",
    "calibrated",
    "logistic",
    "cvxopt",
    "small",
    "variations",
    "startup",
    "memory",
    "search",
    "auto",
    "large",
    "svr",
)


def main() -> int:
    """Run the chosen sections. A miss is a result; only an error exits with 1."""
    sections, bench = parse_arguments()
    publish("machine", machine.describe(bench), bench.out)
    status = 0
    for name in sections:
        try:
            publish(name, run_section(name, bench), bench.out)
        except Exception:  # One broken section should not cost the rest of the run.
            traceback.print_exc()
            status = 1
    return status


def parse_arguments() -> tuple[list[str], Bench]:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Time skkernel beside its peers."
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    add("--data", type=Path, metavar="FOLDER", help="folder of NAME.npz data sets")
    add("--intelex", metavar="PYTHON", help="interpreter with scikit-learn-intelex")
    add(
        "--only",
        nargs="+",
        default=(),
        choices=PROBLEMS,
        metavar="PROBLEM",
        help=", ".join(PROBLEMS),
    )
    add("--out", type=Path, metavar="FOLDER", help="where to save tables and chart")
    add("--skip-peers", action="store_true", help="time skkernel alone")
    add("--no-avx512", action="store_true", help="run as a processor without AVX-512 would")
    options = vars(parser.parse_args())
    del options["no_avx512"]  # It has acted before NumPy loaded.
    sections = options.pop("sections") or list(SECTIONS)
    if unknown := [name for name in sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    if options["data"] and not options["data"].is_dir():
        parser.error(f"{options['data']} is not a folder")
    return sections, Bench(**options)


def run_section(name: str, bench: Bench) -> Iterator[str]:
    section = importlib.import_module(f"benchmarks.sections.{name}")
    start = time.perf_counter()
    yield f"## {str(section.__doc__).splitlines()[0].rstrip('.')}"
    yield from section.run(bench)
    yield f"Section `{name}` took {time.perf_counter() - start:.0f} s."


def publish(name: str, blocks: Iterable[str], folder: Path | None) -> None:
    """Print Markdown blocks as they come, then save them as NAME.md."""
    printed = []
    for block in filter(None, blocks):
        print(block, end="\n\n", flush=True)
        printed.append(block)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.md").write_text("\n\n".join(printed) + "\n", "utf-8")
