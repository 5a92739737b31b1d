"""Start the benchmark with OpenBLAS free to pick the best kernel for this CPU."""

import os

if __name__ == "__main__":
    # OpenBLAS reads these once, when NumPy loads, so the import has to wait.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)

    from benchmarks.cli import main

    raise SystemExit(main())
