"""The shortcuts of the studies at the real size change no record."""

import numpy as np
import real_size_tau_nl as study
from stored_skies import context_of

from cmblenslike.build.store.records import to_arrays
from cmblenslike.build.work import Worker

TINY = {
    "nside": 8,
    "lmax": 16,
    "mask": {"sky_fraction": 0.8, "apodization": 600},
    "tau_nl": {"cmb_range": [2, 16], "range": [1, 3]},
    "simulations": {"input_lmax": 32},
}


def test_shared_skies_give_the_records_of_separate_builds(tmp_path):
    study.simulate(tmp_path, 8, **TINY)
    for estimator in study.ESTIMATORS:
        context = context_of(study.build_settings(estimator, 8, **TINY), tmp_path)
        plan, worker = context.plan, Worker(context)
        assert not any(map(context.store.lacking, plan.stages.values()))
        held_out = [group[3] for group in plan.held_out]
        for task in plan.data, plan.simulations[2], plan.modulated[1], *held_out:
            shared, alone = to_arrays(context.store.read(task)), to_arrays(worker.run(task))
            assert shared.keys() == alone.keys()
            for name, array in alone.items():
                tolerance = 1e-4 * np.abs(array).max()
                np.testing.assert_allclose(shared[name], array, atol=tolerance, rtol=0)
