"""Call a function in a fresh process, possibly under another interpreter."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any


def in_child[T](
    function: Callable[..., T],
    *args: Any,
    python: str = sys.executable,
    env: dict[str, str] | None = None,
) -> T:
    """Return `function(*args)`, or raise TimeoutError if the child's alarm ends it."""
    root = str(Path(__file__).parent.parent)
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), root]))
    with tempfile.TemporaryDirectory() as folder:
        mailbox = Path(folder, "call.pickle")
        mailbox.write_bytes(pickle.dumps((function, args)))
        child = subprocess.run(
            [python, "-m", "benchmarks.child", mailbox],
            env=os.environ | {"PYTHONPATH": path} | (env or {}),
            stdout=sys.stderr,  # Standard output is for the tables.
        )
        if child.returncode == -signal.SIGALRM:
            raise TimeoutError
        child.check_returncode()
        return pickle.loads(mailbox.read_bytes())


def answer(mailbox: Path) -> None:
    function, args = pickle.loads(mailbox.read_bytes())
    mailbox.write_bytes(pickle.dumps(function(*args)))


if __name__ == "__main__":
    answer(Path(sys.argv[1]))
