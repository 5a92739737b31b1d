"""Shows a fit's error closing on its tolerance, as a bar and to callbacks."""

import math
import threading
from typing import Any, Self

from skkernel._runtime.convergence import Report

TICKS = 50


class Progress:
    """Each solve in a fit is as far along as its error is on a log scale.

    With a callback `context`, every tick is a task of the fit, and a callback may stop it there.
    """

    def __init__(self, estimator: object, has_bar: bool, context: Any = None) -> None:
        self.estimator, self.context, self.bar = estimator, context, None
        if has_bar:
            from tqdm.auto import tqdm

            layout = "{l_bar}{bar}| {elapsed}{postfix}"
            self.bar = tqdm(total=TICKS, desc=type(estimator).__name__, bar_format=layout)
        self.lock = threading.Lock()
        self.done, self.ticks, self.is_stopped = 0.0, 0, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        if error_type is None:
            self._tick_to(TICKS)
        if self.bar is not None:
            self.bar.close()

    def reporter(self, share: float) -> Report:
        """For a solve that is this share of the fit."""
        first, done = 0.0, 0.0

        def report(error: float, goal: float) -> bool:
            nonlocal first, done
            if error < math.inf and (self.bar is not None or self.context is not None):
                distance = math.log(error / goal) if error > goal > 0 else 0.0
                first = first or distance
                reached = max(done, 1 - distance / first if first else 1.0)
                if self.bar is not None:
                    self.bar.set_postfix_str(f"error {error:.1e}, goal {goal:.1e}", refresh=False)
                self.advance(share * (reached - done))
                done = reached
            return self.is_stopped

        return report

    def advance(self, share: float) -> None:
        with self.lock:
            self.done += share
            self._tick_to(min(int(TICKS * self.done) + 1, TICKS - 1))

    def _tick_to(self, ticks: int) -> None:
        if self.bar is not None:
            self.bar.update(ticks - self.ticks)
        first, self.ticks = self.ticks, ticks
        for _ in range(first, ticks):
            if self.context is not None and not self.is_stopped:
                tick = self.context.subcontext(task_name="progress")
                tick.call_on_fit_task_begin(estimator=self.estimator)
                self.is_stopped = tick.call_on_fit_task_end(estimator=self.estimator)
