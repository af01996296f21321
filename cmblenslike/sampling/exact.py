"""The run as its input gives it, with exact CAMB. Every call is stored as it finishes."""

from collections.abc import Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import numpy as np
from cobaya import mpi

from cmblenslike.base.files import require_writable, user_path
from cmblenslike.base.progress import progress_bar
from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.outputs import ChainFiles
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.sampling.store import Call, CallStore
from cmblenslike.theory.spectra import Array


class ExactRun:
    """A cobaya model that uses CAMB, and the calls that are known for it."""

    def __init__(self, model: Any, store: CallStore) -> None:
        self.model = model
        self.store = store
        self.calls: list[Call] = mpi.share(store.calls() if mpi.is_main_process() else None)
        self.reused = len(self.calls)
        self.attempts = 0
        self.on_same_transfers = 0
        """Those of the attempts that needed no new transfer functions."""
        model.add_requirements(store.setup.request.requirements())
        transfers = model.theory["camb.transfers"]
        self.moves_transfers = np.array(
            [transfers in parts for parts in model.sampled_dependence.values()]
        )
        """For each sampled parameter, whether CAMB's transfer functions depend on it."""

    @classmethod
    def open(cls, model: Any, info: Mapping[str, Any], store: Path | None) -> Self | None:
        """Return the ``model`` of the input ``info``, or None if no input of CAMB varies.

        Its calls are kept in the folder ``store``, or else in ``camb.store`` beside the output.
        """
        setup = CambSetup.from_model(model, info["theory"]["camb"])
        if not setup.varied:
            return None
        root = user_path(store or ChainFiles(info["output"]).folder / "camb.store")
        require_writable(root / "call")
        return cls(model, mpi.share(CallStore.open(root, setup) if mpi.is_main_process() else None))

    def inputs(self, points: Array) -> Array:
        """Return CAMB's varied inputs at each point of sampled parameters."""
        varied, values = self.store.setup.varied, map(self.model.parameterization.to_input, points)
        return np.reshape([[row[name] for name in varied] for row in values], (-1, len(varied)))

    def evaluate(self, points: Array, purpose: str) -> Evaluations:
        """Evaluate ``points``, sharing them between MPI ranks. Every rank must pass the same.

        Neighbours with the same transfer functions go to one rank, where cobaya computes those
        once. That is exact with non-linear lensing too: cobaya then keeps only the sources in
        time, and CAMB works out the non-linear growth anew for each primordial spectrum.
        """
        alike = groupby(range(len(points)), lambda row: points[row, self.moves_transfers].tolist())
        groups = [list(rows) for _, rows in alike]
        own = [index for group in groups[mpi.rank() :: mpi.size()] for index in group]
        shown = mpi.is_main_process() and len(points) > 1
        bar = progress_bar(own, f"CAMB: {purpose}", unit="call", shown=shown)
        done = {index: self._evaluate_one(points[index]) for index in bar}
        for part in mpi.allgather(done):
            done |= part
        ordered = [done[index] for index in range(len(points))]
        self.calls += [call for _, call in ordered if call]
        self.attempts += len(points)
        self.on_same_transfers += len(points) - len(groups)
        return Evaluations.from_results(points, [result for result, _ in ordered], self.model)

    def _evaluate_one(self, point: Array) -> tuple[Any, Call | None]:
        result = self.model.logposterior(point)
        if not result.logpost > -np.inf:
            return result, None
        products = self.store.setup.request.read(self.model.theory["camb"])
        call = Call(self.inputs(point[None])[0], products)
        self.store.add(call)
        return result, call
