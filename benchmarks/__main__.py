"""Start the benchmark with OpenBLAS free to pick the best kernel for this CPU."""

import os
import sys

WITHOUT_AVX512 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+avx,+sse4.2,+popcnt",
}

if __name__ == "__main__":
    # OpenBLAS reads these once, when NumPy loads, so the import has to wait.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    if "--no-avx512" in sys.argv:
        os.environ.update(WITHOUT_AVX512)

    from benchmarks.cli import main

    raise SystemExit(main())
