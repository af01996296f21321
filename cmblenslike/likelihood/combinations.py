"""Refusing a run whose likelihoods, each sound by itself, would together give a wrong posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cobaya.model import as_requirement_list

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.priors import LOOSE_ERROR
from cmblenslike.likelihood import overlap
from cmblenslike.likelihood.command_line import likelihoods_of_reweighted_chain
from cmblenslike.likelihood.joint import JointLikelihood
from cmblenslike.likelihood.other_likelihoods import blocks_of
from cmblenslike.likelihood.reweighting import is_reweighting
from cmblenslike.likelihood.sharing import Nuisances, require_shared_on_purpose
from cmblenslike.theory.block_names import block_name, is_lensing
from cmblenslike.theory.spectra import CMB_SPECTRA

_LOW_ELL = 50
"""A likelihood that ends below this has next to nothing in common with a lensing reconstruction."""
_ONE_LIKELIHOOD = "List all the releases in one cmblenslike.Published"


class Holdings:
    """What one of our likelihoods, ``joint`` of the data set ``whole``, brings to a run."""

    def __init__(self, whole: DataSet, joint: JointLikelihood, nuisances: Nuisances) -> None:
        self.nuisances = nuisances
        self.counted = joint.counted
        """The data whose probability it is."""
        self.measurements = overlap.measurements(whole, self.counted)
        """What identifies each of those blocks."""
        lensing = [whole.blocks[name] for name in joint.dataset.lensing_names]
        self.has_absorbed_cmb = bool(joint.options.cmb_marginalized) and any(
            set(block.corrections) - {"pp"} for block in lensing
        )
        """Whether its lensing has the measured CMB spectra in the place of the model's."""
        cmb = whole.select(whole.cmb_names) if self.has_absorbed_cmb and whole.cmb_names else None
        self.marginalized_over = overlap.measurements(whole, cmb) if cmb else {}
        """What identifies each of those CMB blocks."""
        settings = whole.provenance.get("settings", {})
        self.is_published = "published" in settings and not whole.simulated
        """Whether its data are releases of Planck, ACT or SPT-3G."""
        run_names = {own: name for name, own in nuisances.own_names.items()}
        self.absolute_calibration = run_names.get(joint.absolute_calibration or "")
        """The run's name for the calibration that has the absolute prior."""
        self.absolute_priors = {
            run_names[name]: (mean, error)
            for prior in whole.priors
            for (name, error), mean in zip(prior.errors.items(), prior.means, strict=True)
            if prior.absolute and name in run_names
        }
        """The publisher's mean and error for each calibration that rests on Planck's."""


def require_sound_combination(model: Any, ours: Any) -> None:
    """Refuse a cobaya model in which our likelihood ``ours`` does not go with the others.

    Raises
    ------
    InputError
        If data, a shared sky or the absolute calibration would count twice, a parameter reaches
        two likelihoods by accident, or a conditional likelihood has no CMB beside it.
    """
    likelihoods, blocks = dict(model.likelihood), model.info()["likelihood"]
    classes = {name: type(each) for name, each in likelihoods.items()}
    chain = likelihoods_of_reweighted_chain() if is_reweighting(model) else {}
    # Only the chain's versions are final. Within the model, the data themselves are compared.
    versions = {n: each.get_version() if each is ours else None for n, each in likelihoods.items()}
    stated = {name: {**block, "version": versions[name]} for name, block in blocks.items()}
    overlap.require_published_once({**(chain or {}), **stated}, classes)
    others = {name: each for name, each in likelihoods.items() if each is not ours}
    known = {name: _published_blocks(each, blocks[name]) for name, each in others.items()}
    for name, other in others.items():
        _require_different_data(ours, other)
        _require_cmb_once(ours, other, known[name])
    require_shared_on_purpose(
        {name: each.input_params for name, each in likelihoods.items()},
        {name: own.nuisances for name, each in likelihoods.items() if (own := _holdings(each))},
    )
    _require_one_absolute_prior(model, ours)
    if chain is None:
        ours.log.warning(
            "cobaya's post() does not show its chain's likelihoods, so nothing checks that these "
            "data go with them. Use the command cobaya-post to have that checked."
        )
    has_cmb = (_measures_cmb(each, known[name]) for name, each in others.items())
    if ours.joint.options.conditional and not is_reweighting(model) and not any(has_cmb):
        raise InputError(
            f"conditional: true gives only p(lensing | CMB), but no likelihood beside {ours} has "
            f"the CMB above l = {_LOW_ELL}. Add one, or drop `conditional` for the joint "
            "likelihood, or write `use: pp` and `cmb_marginalized: true` for lensing alone"
        )


def _holdings(likelihood: Any) -> Holdings | None:
    found = getattr(likelihood, "holdings", None)
    return found if isinstance(found, Holdings) else None


def _published_blocks(likelihood: Any, options: Mapping[str, Any]) -> list[str]:
    """Name the blocks of Planck, ACT and SPT-3G that a likelihood of any author counts."""
    if not (own := _holdings(likelihood)):
        return blocks_of(type(likelihood), options)
    blocks = own.counted.blocks.values() if own.is_published else ()
    return [block_name(block.experiment, block.spectrum) for block in blocks]


def _among(measurements: Mapping[str, overlap.Measurement], likelihood: Any) -> list[str]:
    """Name those of ``measurements`` whose very numbers a likelihood counts."""
    if own := _holdings(likelihood):
        return overlap.same_data(measurements, own.measurements)
    bandpowers = overlap.published_bandpowers(likelihood)
    return [name for name, each in measurements.items() if each.is_among(bandpowers)]


def _require_different_data(ours: Any, other: Any) -> None:
    own, theirs = ours.holdings, _holdings(other)
    if shared := _among(own.measurements, other):
        raise overlap.counted_twice(str(ours), str(other), f"these data of {', '.join(shared)}")
    if not (theirs and theirs.is_published and own.is_published):
        return
    for pair in overlap.same_sky(own.counted, theirs.counted):
        first, second = (overlap.in_words([block_name(b.experiment, b.spectrum)]) for b in pair)
        remedy = f"{_ONE_LIKELIHOOD}, whose covariance holds what they share"
        raise InputError(
            f"{first} in {ours} and {second} in {other} see the same sky, which would be counted "
            f"twice. {'Choose one' if first == second else remedy}, or part them with `ell_range`"
        )


def _require_cmb_once(ours: Any, other: Any, published: list[str]) -> None:
    """Refuse lensing that was marginalized over a CMB which another likelihood then fits."""
    own = ours.holdings
    is_published = own.is_published and not all(map(is_lensing, published))
    if own.has_absorbed_cmb and (is_published or _among(own.marginalized_over, other)):
        raise InputError(
            f"cmb_marginalized: true is for lensing alone. It puts the measured CMB spectra into "
            f"{ours}, so beside {other} they would be counted twice. Use one likelihood for both, "
            "or `conditional: true` with the CMB blocks, or `cmb_marginalized: false`"
        )


def _require_one_absolute_prior(model: Any, ours: Any) -> None:
    if (absolute := ours.holdings.absolute_calibration) is None:
        return
    parameters = model.parameterization
    errors = dict(zip(parameters.sampled_params(), (p.std() for p in model.prior.pdf), strict=True))
    tight = [name for name, error in errors.items() if error < LOOSE_ERROR / 5]
    holdings = filter(None, map(_holdings, model.likelihood.values()))
    rivals = {"A_planck", *(each.absolute_calibration for each in holdings)} - {absolute}
    if absolute in tight and (repeated := [name for name in tight if name in rivals]):
        raise InputError(
            f"the priors of {absolute} and {repeated[0]} both hold Planck's absolute calibration, "
            f"which would be counted twice. {_ONE_LIKELIHOOD}, or tie the two under params with "
            f'`{repeated[0]}: "lambda {absolute}: {absolute}"`, or set `calibration: separate`'
        )
    sources = [n for n, tied in parameters.sampled_input_dependence().items() if absolute in tied]
    if (
        sources
        and absolute not in errors
        and all(np.isclose(errors[n], LOOSE_ERROR) for n in sources)
    ):
        raise InputError(
            f"{absolute} had the one absolute calibration prior, and it is tied to {sources[0]}, "
            "which has none. For the publishers' own recipe, set `calibration: separate`. "
            f'Otherwise tie them the other way: `{sources[0]}: "lambda {absolute}: {absolute}"`'
        )


def _measures_cmb(likelihood: Any, published: list[str]) -> bool:
    """Tell whether a likelihood may be one of the CMB's spectra at high l."""
    if own := _holdings(likelihood):
        return bool(own.counted.cmb_names)
    if published:
        return not all(map(is_lensing, published))
    requirements = dict(as_requirement_list(likelihood.get_requirements()))
    if not (spectra := requirements.get("Cl")):
        return "CMB" in likelihood.type_list  # It may get them from a theory of its own.
    return any(
        name.lower() in (*CMB_SPECTRA, "et") and end > _LOW_ELL for name, end in spectra.items()
    )
