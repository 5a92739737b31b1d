"""What editors, type checkers and upgrades of scikit-learn meet."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import skkernel
from skkernel import KernelGridSearchCV, KernelSVC

ESTIMATORS = [getattr(skkernel, name) for name in skkernel.__all__]
MODELS = [estimator for estimator in ESTIMATORS if not estimator.__name__.endswith("CV")]


def entries(estimator):
    section = (
        inspect.getdoc(estimator).partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    )
    return dict(re.findall(r"^(\w+) : (.*(?:\n    .*)+)", section, re.MULTILINE))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_source_is_found_under_the_public_name(estimator):
    assert estimator.__module__ == "skkernel"
    assert f"class {estimator.__name__}(" in inspect.getsource(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_parameter_has_its_own_entry(estimator):
    assert entries(estimator).keys() == inspect.signature(estimator).parameters.keys()


@pytest.mark.parametrize("model", MODELS)
def test_shared_parameters_have_one_text(model):
    """Editors read docstrings without running them, so the text has to stand in each."""
    own, reference = entries(model), entries(KernelSVC)
    shared = own.keys() & reference.keys() - {"C", "reg_lambda", "tol"}
    assert {name: own[name] for name in shared} == {name: reference[name] for name in shared}


@pytest.mark.parametrize(
    ("estimator", "methods"),
    [
        (
            KernelSVC,
            {
                "_validate_params": [],
                "_init_callback_context": [
                    "task_name",
                    "task_id",
                    "max_subtasks",
                    "sequential_subtasks",
                ],
            },
        ),
        (
            KernelGridSearchCV,
            {
                "_get_scorers": [],
                "_get_routed_params_for_fit": ["params"],
                "_check_refit_for_multimetric": ["scores"],
                "_format_results": ["candidate_params", "n_splits", "out", "more_results"],
                "_select_best_index": ["refit", "refit_metric", "results"],
            },
        ),
    ],
)
def test_the_private_methods_of_scikit_learn_that_we_use(estimator, methods):
    for name, parameters in methods.items():
        method = getattr(estimator, name)
        assert method.__module__.startswith("sklearn.")
        assert [p for p in inspect.signature(method).parameters if p != "self"] == parameters


def test_one_file_imports_private_names_of_scikit_learn():
    importers = {
        path.name
        for path in Path(skkernel.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("sklearn")
        for alias in node.names
        if "._" in f"{node.module}.{alias.name}"
    }
    assert importers == {"_sklearn.py"}
