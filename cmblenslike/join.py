"""A data set from CMB, lensing and modulation spectra that were published apart."""

from collections.abc import Mapping
from dataclasses import replace

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import SPECTRA, Bandpowers
from cmblenslike.dataset.file import provenance
from cmblenslike.experiment import LENSES_REACH, fiducial_for
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.formats.plausibility import require_plausible
from cmblenslike.join_parts import read_part
from cmblenslike.join_settings import JoinSettings, ReconstructionSettings
from cmblenslike.theory.corrections import linear_corrections, with_fixed_n0
from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial
from cmblenslike.theory.covariance import cross_terms
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Spectra
from cmblenslike.theory.terms import merged

_SPECTRA_OF = {"cmb": CMB_SPECTRA, "lensing": ("pp",), "joint": SPECTRA}


def join(settings: JoinSettings) -> DataSet:
    """Make a data set from published bandpowers.

    The published covariances stay as they are. Given both a CMB and a lensing part, the covariance
    between them is computed for their windows: Eqs. E8 and D4 of Schmittfull et al.
    (arXiv:1308.0286), and the higher-order terms. Linear corrections, and the form for lensing
    alone, are computed where they were not published and the parts allow it.

    Parameters
    ----------
    settings
        The parts, and how the lensing was reconstructed.

    Returns
    -------
    DataSet
        In D_l, with lensing as phi. Each part's own covariance is a term, such as
        ``published_cmb``. ``provenance["linear_corrections"]`` says whose corrections it holds.

    Raises
    ------
    InputError
        If a file cannot be read, its numbers are implausible in the stated convention, or a
        covariance is not positive definite.
    """
    parts = {
        label: read_part(label, part, spectra, check=settings.check_conventions)
        for label, spectra in _SPECTRA_OF.items()
        if (part := getattr(settings, label))
    }
    dataset = _gathered(parts, settings)
    reconstruction = _reconstruction(settings, dataset)
    fiducial = fiducial_for(settings.cosmology, _reach(settings, dataset, reconstruction))
    if settings.check_conventions:
        for label, part in parts.items():
            require_plausible(part, fiducial.lensed, label)
            if part.lensing_alone:
                require_plausible(part.lensing_alone, fiducial.lensed, f"{label}.marginalized")
    record = provenance(
        "join",
        settings.model_dump(mode="json", exclude_unset=True),
        linear_corrections=_origin_of_corrections(settings, dataset),
    )
    dataset = _with_tau_nl(replace(dataset, fiducial=fiducial, provenance=record), settings)
    if reconstruction:
        dataset = _with_our_terms(dataset, settings, reconstruction, fiducial)
    return _finished(dataset, fiducial)


def _gathered(parts: Mapping[str, DataSet], settings: JoinSettings) -> DataSet:
    found = parts.values()
    return DataSet(
        blocks={name: block for part in found for name, block in part.blocks.items()},
        terms={label: term for part in found for label, term in part.terms.items()},
        sample_sizes={label: n for part in found for label, n in part.sample_sizes.items()},
        lensing_alone=next((part.lensing_alone for part in found if part.lensing_alone), None),
        simulated=settings.simulated or any(part.simulated for part in found),
    )


def _needs_corrections(settings: JoinSettings, dataset: DataSet) -> bool:
    lensing = settings.lensing
    return bool(lensing and lensing.compute_corrections and not dataset.blocks["pp"].corrections)


def _origin_of_corrections(settings: JoinSettings, dataset: DataSet) -> str:
    if _needs_corrections(settings, dataset):
        return "computed by cmblenslike from the stated noise; not the publisher's"
    return "published" if any(block.corrections for block in dataset.blocks.values()) else "none"


def _reconstruction(settings: JoinSettings, dataset: DataSet) -> ReconstructionSettings | None:
    """Return the checked estimator, if anything has to be computed from it."""
    if not (settings.needs_cross_terms or _needs_corrections(settings, dataset)):
        return None
    stated, lensing = settings.reconstruction, dataset.blocks["pp"]
    if stated is None:
        raise InputError(
            "lensing: these bandpowers come without linear corrections. Give `reconstruction` to "
            "have them computed, or set compute_corrections: false"
        )
    if "estimator" not in stated.model_fields_set:
        stated = stated.model_copy(update={"estimator": _fields_of(lensing)})
    if lensing.bins.lmax >= 2 * stated.cmb_lmax:
        raise InputError(
            f"lensing: L = {lensing.bins.lmax} cannot be reconstructed from l <= {stated.cmb_lmax}"
        )
    stated.noise.require_cover_of(stated)
    return stated


def _fields_of(lensing: Bandpowers) -> str:
    """Tell the estimator from the spectra that its linear corrections depend on."""
    corrected = lensing.corrections.keys() & {"tt", "ee"}
    if not corrected:
        raise InputError(
            "lensing: no linear corrections tell which estimator these bandpowers are from. "
            "State it as reconstruction.estimator in the settings of `cmblenslike join`"
        )
    if len(corrected) == 1:
        return "temperature" if "tt" in corrected else "polarization"
    return "minimum_variance"


def _reach(
    settings: JoinSettings, dataset: DataSet, reconstruction: ReconstructionSettings | None
) -> int:
    """Return the multipole past which the fiducial spectra need their margin."""
    blocks = [*dataset.blocks.items(), *(dataset.lensing_alone or dataset).blocks.items()]
    ends = [rows.shape[1] - 1 for name, block in blocks for _, rows in block.linear_parts(name)]
    # Only E8 lenses the spectra under the windows; otherwise those may reach into the margin.
    spare = 0 if settings.needs_cross_terms else LENSING_MARGIN
    estimator_end = reconstruction.cmb_lmax if reconstruction else 0
    return max(LENSES_REACH, estimator_end, max(ends, default=0) - spare)


def _with_tau_nl(dataset: DataSet, settings: JoinSettings) -> DataSet:
    if not (table := settings.tau_nl):
        return dataset
    assert dataset.fiducial is not None
    spectrum = table.read(dataset.fiducial.zeta, check=settings.check_conventions)
    dataset = replace(dataset, tau_nl=spectrum)
    dataset = dataset.cut({"tau_nl": table.ell_range} if table.ell_range else {})
    assert dataset.tau_nl is not None
    dataset.tau_nl.relative_precision()  # It refuses a covariance that cannot be inverted.
    return dataset


def _with_our_terms(
    dataset: DataSet,
    settings: JoinSettings,
    reconstruction: ReconstructionSettings,
    fiducial: Fiducial,
) -> DataSet:
    """Add the linear corrections and the cross terms that were not published."""
    noise = reconstruction.noise.spectra(reconstruction.cmb_lmax)
    estimator = reconstruction.quadratic_estimator(LENSING, fiducial, noise)
    lensing, terms = dataset.blocks["pp"], dataset.terms
    realization_dependent = reconstruction.n0 == "realization_dependent"
    corrections = lensing.corrections
    if _needs_corrections(settings, dataset):
        corrections = linear_corrections(estimator, lensing.windows, fiducial.lensed["pp"])
        complete = corrections
        if not realization_dependent:
            complete = with_fixed_n0(corrections, estimator, lensing.windows)
        lensing = _corrected(lensing, complete, fiducial.lensed)
    if settings.needs_cross_terms and settings.sky_fraction:
        cross = cross_terms(
            fiducial,
            estimator,
            {name: block.windows for name, block in dataset.blocks.items() if name != "pp"},
            lensing.windows,
            sky=settings.sky_fraction.coverage,
            realization_dependent=realization_dependent,
            corrections=corrections,
        )
        # A published covariance already holds whatever the lensing bandpowers inherit.
        terms = merged(terms, {n: term for n, term in cross.items() if ("pp", "pp") not in term})
    return replace(dataset, blocks={**dataset.blocks, "pp": lensing}, terms=terms)


def _corrected(block: Bandpowers, corrections: Mapping[str, Array], lensed: Spectra) -> Bandpowers:
    """Add corrections that vanish at `lensed`, and keep any published offset."""
    corrected = block.with_corrections(corrections, lensed)
    if block.offset is None or corrected.offset is None:
        return corrected
    return replace(corrected, offset=corrected.offset + block.offset)


def _finished(dataset: DataSet, fiducial: Fiducial) -> DataSet:
    """Check the covariances, and marginalize over the CMB where that was not published."""
    if dataset.blocks:
        name = f"the joined covariance (terms {', '.join(dataset.terms)})"
        precision_matrix(dataset.covariance(), name)
    if alone := dataset.lensing_alone:
        precision_matrix(alone.covariance(), "the marginalized covariance")
        return replace(dataset, lensing_alone=replace(alone, simulated=dataset.simulated))
    if list(dataset.blocks) == ["pp"] and dataset.blocks["pp"].corrections.keys() - {"pp"}:
        return dataset  # There are no measured CMB spectra whose errors could be passed on.
    return with_lensing_alone(dataset, fiducial.lensed)
