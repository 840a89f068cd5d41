"""`ScipyOptimizerInterface`: minimises a graph's loss with `scipy.optimize.minimize`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.optimize

import eagerflow as v2
from eagerflow.compat import v1


class ScipyOptimizerInterface:
    """Other arguments, such as `method` and `options`, go to SciPy."""

    def __init__(
        self, loss: Any, var_list: Any = None, *, var_to_bounds: Any = None, **optimizer_kwargs: Any
    ) -> None:
        self.optimizer_kwargs = {"method": "L-BFGS-B"} | optimizer_kwargs
        self._variables = list(v1.trainable_variables() if var_list is None else var_list)
        sizes = [x.shape.num_elements() for x in self._variables]
        gradients = v1.gradients(loss, self._variables, unconnected_gradients="zero")
        self._loss, self._gradient, self._point = loss, _joined(gradients), _joined(self._variables)
        self._fed = v1.placeholder(self._point.dtype, [sum(sizes)])
        parts = zip(self._variables, v2.split(self._fed, sizes), strict=True)
        self._assign = v2.group([x.assign(v2.reshape(part, x.shape)) for x, part in parts])
        if var_to_bounds is not None:
            limits = [var_to_bounds.get(x, (-np.inf, np.inf)) for x in self._variables]
            columns = [
                [np.broadcast_to(end, x.shape.as_list()).ravel() for end in pair]
                for x, pair in zip(self._variables, limits, strict=True)
            ]
            self.optimizer_kwargs["bounds"] = np.concatenate(columns, 1).T

    def minimize(
        self,
        session: Any = None,
        feed_dict: Any = None,
        fetches: Any = None,
        step_callback: Any = None,
        loss_callback: Any = None,
    ) -> None:
        """`loss_callback` gets `fetches` at each evaluation; `step_callback`, each new point."""
        session = session or v1.get_default_session()

        def evaluated(point: Any) -> tuple[float, Any]:
            session.run(self._assign, {self._fed: point})
            wanted = [self._loss, self._gradient, *(fetches or ())]
            loss, gradient, *others = session.run(wanted, feed_dict)
            if loss_callback is not None:
                loss_callback(*others)
            return float(np.asarray(loss).item()), gradient.astype(np.float64)

        start = session.run(self._point).astype(np.float64)
        result = scipy.optimize.minimize(
            evaluated, start, jac=True, callback=step_callback, **self.optimizer_kwargs
        )
        session.run(self._assign, {self._fed: result.x})


def _joined(tensors: Sequence[Any]) -> Any:
    return v2.concat([v2.reshape(x, [-1]) for x in tensors], 0)
