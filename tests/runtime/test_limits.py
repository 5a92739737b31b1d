"""Thread limits, memory limits, and a compile cache that cannot be trusted."""

import threading

import numba
import pytest
from oracles import make_problem
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from skkernel import KernelLogisticRegression
from skkernel._runtime import blas
from skkernel._runtime.jit import jit
from skkernel._runtime.memory import cgroup_limits
from skkernel._runtime.threads import thread_team

X, y = make_problem(40)


def blas_limits():
    return {
        lib["filepath"]: lib["num_threads"]
        for lib in threadpool_info()
        if lib["user_api"] == "blas"
    }


def fit_calling(action):
    def kernel(A, B):
        action()
        return A @ B.T

    KernelLogisticRegression(kernel=kernel).fit(X, y)


def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    return thread


@pytest.fixture(autouse=True)
def no_thread_in_control():
    with threadpool_limits(2, "blas"):
        OpenBLASController.clear_controlling_thread(force=True)
        yield


def test_overlapping_fits_lower_the_limit_and_restore_it():
    before, seen = blas_limits(), []
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def in_second_fit():
        second_in.set()
        first_out.wait(30)
        seen.append(max(blas_limits().values()))

    second = in_thread(lambda: (first_in.wait(30), fit_calling(in_second_fit)))
    fit_calling(lambda: (first_in.set(), second_in.wait(30)))
    first_out.set()
    second.join()
    assert set(seen) == {1}
    assert blas_limits() == before


def test_other_threads_can_set_limits_after_a_fit():
    seen = []

    def limited():
        with threadpool_limits(1), thread_team() as team:
            seen.append(team.size)
        fit_calling(lambda: seen.append(max(blas_limits().values())))

    fit_calling(lambda: None)
    in_thread(limited).join()
    assert set(seen) == {1}


def test_the_least_limit_holds(monkeypatch):
    with threadpool_limits(1, "openmp"), thread_team() as team:
        assert team.size == 1
    monkeypatch.setattr(blas, "_cpu_count", lambda: 1)
    with thread_team() as team:
        assert team.size == 1


@pytest.mark.parametrize(
    ("membership", "mount", "name"),
    [("0::/a/b", "", "memory.max"), ("4:memory:/a/b\n3:cpu:/", "memory", "memory.limit_in_bytes")],
)
def test_memory_limits_of_nested_cgroups(tmp_path, membership, mount, name):
    groups = tmp_path / "sys/fs/cgroup" / mount
    for path, text in {
        tmp_path / "proc/self/cgroup": membership,
        groups / "a" / name: "1000\n",
        groups / "a/b" / name: "max\n",
        groups / "c" / name: "5",
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert cgroup_limits(tmp_path) == [1000]


def double(x):
    return 2 * x


def compiled_anew():
    double.__qualname__ = "double"
    return jit(double)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_replaced(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compiled_anew()(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:30])
    assert compiled_anew()(2) == 4
    again = compiled_anew()
    assert (again(3), len(again.stats.cache_hits)) == (6, 1)


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("os.replace", full_disk)
    assert compiled_anew()(2) == 4
