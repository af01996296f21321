"""The chain itself: our walkers' steps, in the files of cobaya's ``mcmc`` and under its tests."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.collection import SampleCollection
from cobaya.input import update_info
from cobaya.log import NoLogging
from cobaya.model import Model
from cobaya.output import get_output
from cobaya.sampler import check_sampler_info
from cobaya.samplers.mcmc import MCMC
from cobaya.tools import recursive_update
from scipy.special import softmax

from cmblenslike.sampling.evaluations import Evaluations, rows_of
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.outputs import write_table
from cmblenslike.sampling.pilot import Cloud, burned_in
from cmblenslike.sampling.posterior import Posterior, SurrogatePosterior
from cmblenslike.sampling.theory import Hopeless
from cmblenslike.theory.spectra import Array

_FIRST_STEPS = 48
_LEAST_GROWTH, _MOST_GROWTH = 1.1, 2.0
_LEAST_EFFICIENCY = 0.5


class WithExactTails(Posterior):
    """The surrogate inside its region, and exact CAMB at any point outside that has a chance."""

    def __init__(self, posterior: SurrogatePosterior, exact: ExactRun) -> None:
        super().__init__(posterior.model)
        self.on_surrogate, self._exact = posterior, exact
        self._hopeless = Hopeless(posterior.model.prior.d())
        self.camb_calls = 0

    def __call__(self, points: Array) -> Evaluations:
        found, surrogate = self.on_surrogate(points), self.on_surrogate.surrogate
        rows = np.flatnonzero(np.isfinite(found.logpriors).all(axis=1))
        inputs, guesses = self._exact.inputs(found.points[rows]), found.logpost[rows]
        is_inside = surrogate.region.covers(inputs)
        self._hopeless.see(guesses[is_inside].max(initial=-np.inf))
        outside = rows[~is_inside], guesses[~is_inside], surrogate.answers(inputs[~is_inside])
        for row, guess, is_answered in zip(*outside, strict=True):
            # If the surrogate finds no H0 in range, CAMB gives up at once or shows it wrong.
            if not (is_answered and self._hopeless(guess)):
                found[[row]] = exact = Posterior(self._exact.model)(found.points[[row]])
                self._hopeless.learn(guess, exact.logpost[0])
                self.camb_calls += int(exact.logpost[0] > -np.inf)
        return found


class _Writer(MCMC):  # type: ignore[misc]
    """cobaya's sampler, for its files and its test of convergence. It takes no step itself."""

    def set_proposer_initial_covmat(self, load: bool = False) -> None:
        # cobaya's test of a covariance fails by rounding if a tiny parameter comes first.
        self.proposer.set_covariance(np.eye(self.model.prior.d()))

    def dump_covmat(self, covmat: Array | None = None) -> None:
        if len(self.collection) > self.model.prior.d():
            super().dump_covmat(self.collection.cov())

    def hold(self, rows: Evaluations, weights: Array, path: str) -> None:
        """Make these the rows of this process's chain, in memory and at ``path``."""
        self.collection = SampleCollection(self.model, sample_type="mcmc")
        rows.add_to(self.collection, weights)
        write_table(rows_of(self.collection), path)


def run_chain(
    info: Mapping[str, Any], posterior: WithExactTails, cloud: Cloud, *, reweight: bool
) -> Any:
    """Add rows to a chain until it passes cobaya's test of convergence, and return its table.

    The file holds all of the first walker's new rows, then all of the second's, and so on. So the
    parts that cobaya compares come from different walkers, and neighbouring rows are as correlated
    as getdist takes them to be. It is replaced whole at each test. Each MPI rank has its own.

    Parameters
    ----------
    info
        The cobaya input to store with the chain. It may say ``resume``.
    posterior
        What to sample.
    cloud
        Where that posterior is.
    reweight
        Whether the rows that are there already were sampled on another surrogate.
    """
    with get_output(prefix=info["output"], resume=info.get("resume")) as output:
        writer, model = _open(info, output), posterior.model
        table, path = rows_of(writer.collection), writer.collection.file_name
        # With the same seed, a resumed chain must not take the same steps again.
        rng = np.random.default_rng([writer.random_state.integers(2**31), len(table)])
        earlier, weights = Evaluations.from_chain(table, model), table["weight"].to_numpy()
        if reweight:
            earlier, weights = _reweighted(earlier, weights, posterior, rng)
            writer.hold(earlier, weights, path)
            writer.converged = False
        walkers, steps = None, _FIRST_STEPS
        while not (writer.converged or min(mpi.allgather(writer.n())) >= writer.max_samples):
            if walkers is None:
                walkers = burned_in(posterior.on_surrogate, cloud, rng)
                walkers.restart(posterior)
            walkers.advance(steps - walkers.steps)
            states, repeats = _without_repeats(walkers.states())
            end = int(min(max(writer.max_samples, len(earlier)), len(earlier) + len(states)))
            rows = Evaluations.joined([earlier, states])
            writer.hold(rows[:end], np.append(weights, repeats)[:end], path)
            if writer.callback_function:
                writer.callback_function_callable(writer)
            writer.check_convergence_and_learn_proposal()
            writer.i_learn += 1
            shortfall = writer.Rminus1_last / max(writer.Rminus1_stop, 1e-9)
            steps = int(steps * np.clip(shortfall, _LEAST_GROWTH, _MOST_GROWTH))
        return rows_of(writer.collection)


def _open(info: Mapping[str, Any], output: Any) -> _Writer:
    """Store an input and test it against any chain that it resumes, as ``cobaya.run`` would."""
    full = update_info(dict(info))
    output.check_and_dump_info(info, full, cache_old=True, ignore_blocks=["sampler"])
    before = (output.get_updated_info(use_cache=True) or {}).get("sampler")
    full["sampler"] = check_sampler_info(before, full["sampler"], is_resuming=output.is_resuming())
    MCMC.check_force_resume(output, info=full["sampler"]["mcmc"])
    blocks = full["params"], full["likelihood"], full.get("prior"), full["theory"]
    with NoLogging():
        model = Model(*blocks, packages_path=info.get("packages_path"), allow_renames=False)
        options = full["sampler"]["mcmc"] | {"measure_speeds": False, "learn_proposal": False}
        writer = _Writer(options, model, output, name="mcmc")
    output.check_and_dump_info(info, recursive_update(full, model.info()), check_compatible=False)
    return writer


def _without_repeats(states: Evaluations) -> tuple[Evaluations, Array]:
    """Return each state that differs from the one before, and for how many steps it lasts."""
    firsts = np.flatnonzero(np.diff(states.points, axis=0, prepend=np.nan).any(axis=1))
    return states[firsts], np.diff(firsts, append=len(states)).astype(float)


def _reweighted(
    rows: Evaluations, weights: Array, posterior: Posterior, rng: np.random.Generator
) -> tuple[Evaluations, Array]:
    """Return a chain's rows under a new ``posterior``, or none if that is too unlike theirs."""
    now = posterior(rows.points)
    factors = softmax(now.logpost - rows.logpost) * len(rows)
    if not np.mean(factors**2) < 1 / _LEAST_EFFICIENCY:
        return now[:0], weights[:0]
    # Rounding at random keeps the weights whole, as thinning needs, and right on average.
    weights = np.floor(weights * factors + rng.uniform(size=len(rows)))
    return now[weights > 0], weights[weights > 0]
