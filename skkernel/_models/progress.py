"""Shows a fit's error closing on its tolerance, as a bar and to callbacks."""

import math
import threading
from collections.abc import Callable
from typing import Any

_TICKS = 50


class Progress:
    """A fit of `n_problems` problems, each as far along as its error is on a log scale."""

    def __init__(self, model: Any, n_problems: int) -> None:
        self.model = model
        self.n_problems = n_problems
        self.bar: Any = None
        self.context: Any = None
        self.lock = threading.Lock()
        self.done = 0.0
        self.ticks = 0

    def __enter__(self) -> Progress:
        if self.model.verbose:
            from tqdm.auto import tqdm

            self.bar = tqdm(
                total=_TICKS,
                desc=type(self.model).__name__,
                bar_format="{l_bar}{bar}| {elapsed}{postfix}",
            )
        if getattr(self.model, "_skl_callbacks", None):
            self.context = self.model._init_callback_context(max_subtasks=_TICKS)
            self.context.call_on_fit_task_begin(estimator=self.model)
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self._advance(_TICKS)
            if self.context is not None:
                self.context.call_on_fit_task_end(estimator=self.model)
        if self.bar is not None:
            self.bar.close()

    def reporter(self) -> Callable[[float, float], None]:
        """What the solver of one problem calls with its error and its goal."""
        first, done = 0.0, 0.0

        def report(error: float, goal: float) -> None:
            nonlocal first, done
            if not self.is_shown:
                return
            distance = math.log(error / goal) if error > goal > 0 else 0.0
            first = first or distance
            reached = max(done, 1 - distance / first if first else 1.0)
            if self.bar is not None:
                self.bar.set_postfix_str(f"error {error:.1e}, goal {goal:.1e}", refresh=False)
            self.finish(reached - done)
            done = reached

        return report

    @property
    def is_shown(self) -> bool:
        return self.bar is not None or self.context is not None

    def finish(self, n_problems: float) -> None:
        with self.lock:
            self.done += n_problems
            self._advance(min(int(_TICKS * self.done / self.n_problems), _TICKS - 1))

    def _advance(self, ticks: int) -> None:
        if self.bar is not None:
            self.bar.update(ticks - self.ticks)
        if self.context is not None:
            for _ in range(self.ticks, ticks):
                tick = self.context.subcontext(task_name="progress")
                tick.call_on_fit_task_begin(estimator=self.model)
                tick.call_on_fit_task_end(estimator=self.model)
        self.ticks = ticks
