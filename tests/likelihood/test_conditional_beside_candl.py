"""p(lensing | CMB) of SPT-3G 2018, beside candl's multi-frequency likelihood of the same maps."""

import numpy as np
import pytest
import yaml
from cobaya import get_model
from perturbed_spectra import candl_theory, perturbed
from scipy.linalg import block_diag
from scipy.optimize import minimize
from stored_theory import stored_theory

from cmblenslike import InputError, JointLikelihood
from cmblenslike.likelihood.overlap import require_published_once

OURS = {"class": "cmblenslike.Published", "cmb": "spt3g_2018", "lensing": "spt3g_2018"}
THEIRS = {
    "class": "candl.interface.CandlCobayaLikelihood",
    "data_set_file": "candl.data.SPT3G_2018_TTTEEE_multifreq",
    "clear_internal_priors": False,
    "feedback": False,
}
NOT_CANDLS = (
    "omegabh2",
    "omegach2",
    "theta",
    "logA",
    "ns",
    "TT_tSZ_CIB_corr",
    "TT_CIBClustering_Alpha",
)


def at_prior_means(like):
    return {
        name: float(mean)
        for prior in like.priors
        for name, mean in zip(prior.par_names, prior.central_value, strict=True)
    }


def marginalized_over_nuisances(like, spectra):
    """Return candl's chi^2 with its foregrounds and calibrations linearized under their priors."""
    centre = at_prior_means(like)

    def model(**steps):
        point = {name: mean + steps.get(name, 0) for name, mean in centre.items()}
        return like.bin_model_specs(
            like.get_model_specs(point | {"Dl": candl_theory(like, spectra)})
        )

    middle = model()
    slopes = np.array([(model(**{name: 1e-5}) - middle) / 1e-5 for name in centre])
    covariance = like.covariance + like.beam_correlation * np.outer(middle, middle)
    covariance += slopes.T @ block_diag(*(p.prior_covariance for p in like.priors)) @ slopes
    residuals = like.data_bandpowers - middle
    return residuals @ np.linalg.solve(covariance, residuals)


def best_over_calibrations(joint, spectra):
    precision = np.linalg.inv(next(p for p in joint.dataset.priors if p.absolute).covariance)

    def total(percents):
        steps = percents / 100
        gains = {"Tcal": 1 + steps[0], "Ecal": 1 + steps[1]}
        return joint.chi_squared(spectra, A_fg=1, **gains) + steps @ precision @ steps

    return minimize(total, np.zeros(2)).fun


def test_it_adds_to_candl_as_the_joint_likelihood_adds_to_the_lite_one(
    candl_packages, candl_folder, fiducial
):
    class WithMultipoles(stored_theory(fiducial.lensed)["stored"]["external"]):
        def get_Cl(self, **options):
            return super().get_Cl(**options) | {"ell": np.arange(fiducial.lmax + 1)}

    test = yaml.safe_load((candl_folder / "tests/SPT3G_2018_TTTEEE.yaml").read_text())
    point = {n: value for n, value in test["param_values"].items() if n not in NOT_CANDLS}
    info = {
        "theory": {"stored": {"external": WithMultipoles}},
        "likelihood": {"ours": OURS | {"conditional": True}, "theirs": THEIRS},
        "params": {"stored": 1.0, "A_fg": 1.0, "Tcal": 1.0, **point},
    }
    model = get_model(info, packages_path=str(candl_packages))
    ours, theirs = model.loglikes({})[0]
    conditional, like = model.likelihood["ours"].joint, model.likelihood["theirs"].candl_like
    assert -2 * ours == pytest.approx(conditional.chi_squared(fiducial.lensed, A_fg=1))
    alone = like.log_like(point | {"Dl": candl_theory(like, fiducial.lensed)})
    assert theirs == pytest.approx(alone, rel=1e-6)
    with pytest.raises(InputError, match="theirs also holds SPT-3G's tt, te, ee"):
        require_published_once({"ours": OURS, "theirs": THEIRS}, {})

    joint = JointLikelihood(conditional.dataset)
    skies = [perturbed(fiducial.lensed, seed) for seed in range(1, 7)]
    sums = [
        marginalized_over_nuisances(like, sky) + conditional.chi_squared(sky, A_fg=1)
        for sky in skies
    ]
    joints = [best_over_calibrations(joint, sky) for sky in skies]
    print(
        np.array(sums) - sums[0],
        np.array(joints) - joints[0],
        np.std(np.subtract(sums, joints)),
        np.std(joints),
    )
    # The compression to the lite form is not exact, and leaves 0.12.
    assert np.std(np.subtract(sums, joints)) < 0.2 < 10 < np.std(joints)
