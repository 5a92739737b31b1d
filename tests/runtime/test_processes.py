"""Interrupts, threads, worker processes, installs and memory."""

import multiprocessing
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import memory_peak_below
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from threadpoolctl import threadpool_info, threadpool_limits

import skkernel
from skkernel import CalibratedSVC, KernelLogisticRegression, KernelSVC, KernelSVR

MODELS = [KernelSVC, CalibratedSVC, KernelLogisticRegression, KernelSVR]
# Not a speed: it turns a deadlock into a failure.
PATIENCE = 30


def noisy_rings(n_rows, n_features=4):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    radius = np.hypot(X[:, 0], X[:, 1]) + 0.3 * rng.standard_normal(n_rows)
    return X, np.digitize(radius, [0.9, 1.5])


# Large enough for every model to start threads.
X, y = noisy_rings(1200)


def scores(model, X=X):
    return getattr(model, "decision_function", model.predict)(X)


def fit_and_score(model, X=X):
    return scores(clone(model).set_params(tol=1e-6).fit(X, y), X)


def threads_started_by_fit(model):
    started = set()
    threading.setprofile(lambda *_: started.add(threading.get_ident()))
    try:
        result = fit_and_score(model)
    finally:
        threading.setprofile(None)
    return result, len(started)


def blas_limits():
    libraries = [lib for lib in threadpool_info() if lib["user_api"] == "blas"]
    return {lib["filepath"]: lib["num_threads"] for lib in libraries}


@pytest.fixture(scope="module", autouse=True)
def two_threads():
    KernelSVC(solver="cvxopt").fit(X[:20], y[:20])  # loads every BLAS
    with threadpool_limits(2, "blas"):
        yield


@contextmanager
def leaving_no_trace():
    threads, limits = set(threading.enumerate()), blas_limits()
    yield
    for thread in set(threading.enumerate()) - threads:
        thread.join(PATIENCE)  # one that Ctrl-C caught starting ends by itself
    assert set(threading.enumerate()) <= threads
    assert blas_limits() == limits


@contextmanager
def ctrl_c_once_threads_are_at_work():
    over, known = threading.Event(), set(threading.enumerate())

    def press():
        while not over.wait(0.1):
            if set(threading.enumerate()) - known - {finger}:
                return signal.raise_signal(signal.SIGINT)

    finger = threading.Thread(target=press)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    finger.start()
    try:
        yield
    finally:
        over.set()
        finger.join()
        signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize(
    "model",
    [
        *(model(C=1e3, gamma=3, cache_size=20) for model in MODELS),
        KernelLogisticRegression(C=1e3, gamma=3, n_components=1000, cache_size=20),
    ],
    ids=repr,
)
def test_ctrl_c_stops_a_long_fit_cleanly(model):
    data = noisy_rings(40_000)
    with leaving_no_trace(), pytest.raises(KeyboardInterrupt), ctrl_c_once_threads_are_at_work():
        model.fit(*data)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_fits_in_several_threads():
    models = [model() for model in MODELS] + [KernelSVC(solver="cvxopt")]
    expected = [fit_and_score(model) for model in models]
    with leaving_no_trace(), ThreadPoolExecutor(len(models)) as pool:
        results = list(pool.map(fit_and_score, models, timeout=PATIENCE))
    for result, alone in zip(results, expected, strict=True):
        assert_allclose(result, alone, atol=1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_one_model_predicts_in_several_threads(model):
    model = model().fit(X, y)
    with leaving_no_trace(), ThreadPoolExecutor(4) as pool:
        results = list(pool.map(scores, [model] * 4, timeout=PATIENCE))
    assert_allclose(results, [scores(model)] * 4)


@pytest.mark.parametrize("model", MODELS)
def test_loky_workers_keep_to_their_share_of_threads(model):
    expected, n_threads = threads_started_by_fit(model())
    assert n_threads > 0
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        jobs = [joblib.delayed(threads_started_by_fit)(model())] * 2
        for result, n_threads in joblib.Parallel(2, timeout=4 * PATIENCE)(jobs):
            assert_allclose(result, expected, atol=1e-3)
            assert n_threads == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    ("model", "rows"),
    [*((model(), X) for model in MODELS), (KernelSVC(kernel="laplacian"), sparse.csr_array(X))],
    ids=[*(model.__name__ for model in MODELS), "sparse laplacian"],
)
def test_a_fit_after_a_fork(model, rows):
    expected = fit_and_score(model, rows)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        result = pool.apply_async(fit_and_score, (model, rows)).get(PATIENCE)
    assert_allclose(result, expected, atol=1e-3)


FIT_EVERY_MODEL = """
import skkernel as sk
for model in sk.KernelSVC, sk.CalibratedSVC, sk.KernelLogisticRegression, sk.KernelSVR:
    fitted = model(C=10).fit([[i] for i in range(10)], [0] * 5 + [1] * 5)
    low, high = fitted.predict([[1], [8]])
    assert low < high
print(sk.__file__)
"""


def fit_in_new_process(folder, **environment):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA")}
    done = subprocess.run(
        [sys.executable, "-c", FIT_EVERY_MODEL],
        cwd=folder,
        env=inherited | environment,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return Path(done.stdout.strip())


@pytest.fixture
def package(tmp_path):
    """A copy of the package, with nothing compiled."""
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(skkernel.__file__).parent, tmp_path / "skkernel", ignore=ignore)


def test_cached_code_follows_a_change_in_a_file_that_it_calls(package):
    header = "from skkernel._runtime.jit import jit\n"
    (package / "_svm/caller.py").write_text(
        f"{header}from skkernel._kernels.callee import inner\nouter = jit(lambda: inner())"
    )
    command = [sys.executable, "-c", "from skkernel._svm.caller import outer; print(outer())"]
    for value in (1, 22):
        (package / "_kernels/callee.py").write_text(f"{header}inner = jit(lambda: {value})")
        assert int(subprocess.check_output(command, cwd=package.parent)) == value


PREDICT_WITH_EACH_KERNEL = """
import sys
import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels
from skkernel import KernelLogisticRegression

X = np.random.default_rng(0).random((20_000, 3))
for name in sys.argv[1:]:
    model = KernelLogisticRegression(kernel=name, gamma=1).fit(X[:100], X[:100, 0] > 0.5)
    K = pairwise_kernels(X, X[:100], metric=name, gamma=1)
    assert np.allclose(model.decision_function(X), K @ model.dual_coef_[0] + model.intercept_)
"""


def test_loops_that_different_processes_compiled_are_not_mixed_up(tmp_path):
    # With bounds checks, a helper is too large to be inlined, and is called by name.
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_BOUNDSCHECK": "1"}
    for names in (["laplacian"], ["chi2"], ["laplacian", "chi2"]):
        command = [sys.executable, "-c", PREDICT_WITH_EACH_KERNEL, *names]
        subprocess.run(command, env=settings, check=True)
    assert len(list(tmp_path.rglob("*.nbc"))) == 2


def test_an_install_where_nothing_can_be_written(tmp_path, package):
    # A file in place of each cache folder stops even root, as permissions do not.
    for module in package.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    home = str(package / "__pycache__")
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], home)
    assert fit_in_new_process(tmp_path, **homes).parent.samefile(package)
    assert not list(tmp_path.rglob("*.nbi"))


def test_the_command_reports_the_installation(monkeypatch, capsys):
    from skkernel import __main__ as command

    monkeypatch.setattr(command, "FORMULAS", ["rbf"])  # all of them take a minute
    command.main()
    assert re.search(r"scikit-learn .*threads: \d.*cache_size.*done", capsys.readouterr().out, re.S)


def test_fitting_with_compilation_turned_off():
    root = Path(skkernel.__file__).parents[1]
    assert fit_in_new_process(root, NUMBA_DISABLE_JIT="1").samefile(skkernel.__file__)


@pytest.mark.filterwarnings("ignore:The exact kernel matrix")
@pytest.mark.parametrize(
    "model",
    [
        *(svm(solver="cvxopt") for svm in (KernelSVC, CalibratedSVC, KernelSVR)),
        *(model(n_components=390_000) for model in MODELS),
    ],
    ids=repr,
)
def test_terabytes_are_refused_before_they_are_allocated(model):
    X, y = noisy_rings(400_000, 2)
    with (
        memory_peak_below(2**28),
        pytest.raises(MemoryError, match=r"needs [\d,.]+ GB.*n_components"),
    ):
        model.fit(X, y == 1)


@pytest.mark.parametrize(
    ("model", "parameters"), [*((model, {}) for model in MODELS), (KernelSVC, {"kernel": "linear"})]
)
def test_predicting_millions_of_rows_takes_the_output_and_a_constant(model, parameters):
    model = model(**parameters).fit(X[:30], y[:30])
    rows = np.broadcast_to(X[0].astype(np.float32), (2_000_000, 4))
    with memory_peak_below(8 * len(rows) + 2**24):
        predicted = model.predict(rows)
    assert_allclose(predicted[[0, -1]], model.predict(rows[:2]))


def test_sparse_rows_are_made_dense_only_a_few_at_a_time():
    model = KernelSVC().fit(*noisy_rings(20, 5000))
    rows = sparse.eye_array(5000, format="csr")
    with memory_peak_below(2**27):
        predicted = model.predict(rows)
    assert_allclose(predicted[:5], model.predict(rows[:5].toarray()))
