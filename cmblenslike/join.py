"""A data set from CMB, lensing and modulation spectra that were published apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, combinations_with_replacement
from typing import Any

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import PUBLISHED, DataSet
from cmblenslike.dataset.calibration import require_own_parameters
from cmblenslike.dataset.file import provenance
from cmblenslike.experiment import LENSES_REACH, Cosmology, fiducial_for
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.experiment.sky import Footprints, OverlapSettings
from cmblenslike.formats.modulation_table import ModulationTable
from cmblenslike.formats.plausibility import require_plausible
from cmblenslike.join_parts import Part, PublishedLensing, read_part
from cmblenslike.join_settings import JoinSettings
from cmblenslike.theory.block_names import block_name
from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial
from cmblenslike.theory.lensing_block import LensingMeasurement
from cmblenslike.theory.pairs import Measurements, footprint_of, terms_between
from cmblenslike.theory.terms import Terms, merged

_Pair = tuple[str, str]


def join(settings: JoinSettings) -> DataSet:
    """Make a data set from published bandpowers.

    The published covariances stay as they are. The covariance between the parts is computed for
    their windows, by `theory.pairs.terms_between`: Eqs. E8 and D4 of Schmittfull et al.
    (arXiv:1308.0286) with the higher-order terms, and the cosmic variance that two experiments
    share. Linear corrections, and the form for lensing alone, are computed where they were not
    published and the parts allow it.

    Parameters
    ----------
    settings
        The parts, where they lie, and how the lensing was reconstructed.

    Returns
    -------
    DataSet
        In D_l, with lensing as phi. Each part's own covariance is a term, such as
        ``published_cmb``. ``provenance["linear_corrections"]`` says whose corrections it holds.

    Raises
    ------
    InputError
        If a file cannot be read, its numbers are implausible in the stated convention, an overlap
        is missing, or a covariance is not positive definite.
    """
    check = settings.check_conventions
    parts = [read_part(kind, part, check=check) for kind, part in settings.parts]
    overlaps = settings.overlaps
    if settings.sky_fraction and parts:
        skies, overlaps = settings.sky_fraction.footprints(parts[0].dataset.experiments[0])
        parts[0] = replace(parts[0], skies=skies)
    dataset = join_parts(
        parts,
        overlaps=overlaps,
        cosmology=settings.cosmology,
        cross_terms=settings.cross_terms,
        check_conventions=check,
        record=settings.model_dump(mode="json", exclude_unset=True),
        simulated=settings.simulated,
    )
    return _with_tau_nl(dataset, settings.tau_nl, check=check) if settings.tau_nl else dataset


def join_parts(
    parts: Sequence[Part],
    *,
    overlaps: Sequence[OverlapSettings] = (),
    cosmology: Cosmology | None = None,
    cross_terms: bool = True,
    check_conventions: bool = True,
    simulated: bool = False,
    record: Mapping[str, Any] | None = None,
) -> DataSet:
    """Do the work of `join` on parts that have been read already.

    Parameters
    ----------
    parts
        No block may be in two of them.
    overlaps, cosmology, cross_terms, check_conventions, simulated
        As in `JoinSettings`.
    record
        The settings to keep in the data set's provenance, as plain JSON values.
    """
    dataset = _gathered(parts, simulated=simulated)
    require_own_parameters(dataset)
    unknown = _unpublished_pairs(dataset, parts) if cross_terms else []
    footprints = _footprints(parts, overlaps, unknown)
    lensing = {
        name: part.lensing(name, is_coupled=any(name in pair for pair in unknown))
        for part in parts
        for name in part.dataset.lensing_names
    }
    reach = _reach(parts, lensing, is_lensed=bool(unknown))
    fiducial = fiducial_for(cosmology, reach, long_run=True)
    if check_conventions:
        for part in parts:
            require_plausible(part.dataset, fiducial.lensed, part.label)
            if alone := part.dataset.lensing_alone:
                require_plausible(alone, fiducial.lensed, f"{part.label}.marginalized")
    blocks, reconstructions = dict(dataset.blocks), {}
    for name, published in lensing.items():
        blocks[name], reconstructions[name] = published.completed(fiducial)
    origins = {name: published.origin_of_corrections for name, published in lensing.items()}
    origin = origins if len(origins) > 1 else next(iter(origins.values()), "none")
    made = provenance("join", record or {}, linear_corrections=origin)
    dataset = replace(dataset, blocks=blocks, fiducial=fiducial, provenance=made)
    if unknown:
        ours = _our_terms(dataset, fiducial, reconstructions, footprints, unknown)
        dataset = replace(dataset, terms=merged(dataset.terms, ours))
    if dataset.blocks:
        name = f"the joined covariance (terms {', '.join(dataset.terms)})"
        precision_matrix(dataset.covariance(), name)
    return replace(dataset, lensing_alone=_alone(dataset, parts, fiducial)).with_plain_names()


def _gathered(parts: Sequence[Part], *, simulated: bool) -> DataSet:
    found = [part.dataset for part in parts]
    names = [name for dataset in found for name in dataset.blocks]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two parts hold {repeated[0]}: give them different names, or `use`")
    return _side_by_side(found, simulated=simulated or any(each.simulated for each in found))


def _side_by_side(found: Sequence[DataSet], *, simulated: bool) -> DataSet:
    """Put independent data sets into one. Those that have several publishers name them."""
    terms: Terms = {}
    sample_sizes = {}
    are_several = len({name for dataset in found for name in dataset.experiments}) > 1
    for dataset in found:
        prefix = "_".join([PUBLISHED, *dataset.experiments]) if are_several else PUBLISHED
        for label, term in dataset.terms.items():
            new_label = label.replace(PUBLISHED, prefix, 1)
            while new_label in terms:  # Each has its own number of simulations.
                new_label += "_"
            terms[new_label] = dict(term)
            if label in dataset.sample_sizes:
                sample_sizes[new_label] = dataset.sample_sizes[label]
    return DataSet(
        blocks={name: block for dataset in found for name, block in dataset.blocks.items()},
        terms=terms,
        sample_sizes=sample_sizes,
        priors=tuple(dict.fromkeys(prior for dataset in found for prior in dataset.priors)),
        simulated=simulated,
    )


def _unpublished_pairs(dataset: DataSet, parts: Sequence[Part]) -> list[_Pair]:
    """Return the pairs of blocks whose covariance is ours to compute.

    Those within a part are not, nor those of one experiment's CMB. A published covariance already
    holds whatever its bandpowers inherit from the lenses and the CMB.
    """
    part_of = {name: part for part in parts for name in part.dataset.blocks}
    apart = [(a, b) for a, b in combinations(dataset.blocks, 2) if part_of[a] is not part_of[b]]
    return [(a, b) for a, b in apart if footprint_of(a) != footprint_of(b)]


def _footprints(
    parts: Sequence[Part], overlaps: Sequence[OverlapSettings], pairs: Sequence[_Pair]
) -> Footprints:
    """Gather the parts' skies, and refuse now if any of ``pairs`` would lack its overlap."""
    skies = {name: sky for part in parts for name, sky in part.skies.items()}
    needed = [tuple(map(footprint_of, pair)) for pair in pairs]
    if absent := [name for pair in needed for name in pair if name not in skies]:
        raise InputError(
            f"the cross terms need the sky of {absent[0]}: give that part a `sky`, or set "
            "sky_fraction if there is one experiment"
        )
    footprints = Footprints.from_settings(skies, overlaps)
    for pair in needed:
        footprints.overlap(*pair)
    return footprints


def _reach(parts: Sequence[Part], lensing: Mapping[str, PublishedLensing], is_lensed: bool) -> int:
    """Return the multipole past which the fiducial spectra need their margin."""
    found = [each for part in parts for each in (part.dataset, part.dataset.lensing_alone) if each]
    blocks = [item for dataset in found for item in dataset.blocks.items()]
    ends = [rows.shape[1] - 1 for name, block in blocks for _, rows in block.linear_parts(name)]
    # Only the cross terms lens the spectra under the windows, which otherwise may use the margin.
    spare = 0 if is_lensed else LENSING_MARGIN
    estimator_ends = [each.estimator.cmb_lmax for each in lensing.values() if each.estimator]
    return max(LENSES_REACH, *estimator_ends, max(ends, default=0) - spare)


def _our_terms(
    dataset: DataSet,
    fiducial: Fiducial,
    reconstructions: Mapping[str, LensingMeasurement],
    footprints: Footprints,
    pairs: Sequence[_Pair],
) -> Terms:
    """Return the covariance of those ``pairs`` of blocks."""
    cmb = [dataset.blocks[name] for name in dataset.cmb_names]
    experiments = {
        name: Measurements(
            cmb={block.spectrum: block.windows for block in cmb if block.experiment == name},
            lensing=reconstructions.get(block_name(name, "pp")),
        )
        for name in dataset.experiments
    }
    known = set(combinations_with_replacement(dataset.blocks, 2)) - set(pairs)
    quick = len(experiments) > 1
    return terms_between(fiducial, experiments, footprints.scale, quick=quick, known=known)


def _alone(dataset: DataSet, parts: Sequence[Part], fiducial: Fiducial) -> DataSet | None:
    """Return the form for lensing alone: as published, and ours for the blocks that have none."""
    if not dataset.lensing_names:
        return None
    forms = [part.dataset.lensing_alone for part in parts if part.dataset.lensing_alone]
    rest = [n for n in dataset.lensing_names if all(n not in form.blocks for form in forms)]
    if rest:
        if not dataset.cmb_names and any(set(dataset.blocks[n].corrections) - {"pp"} for n in rest):
            return None  # There are no measured CMB spectra whose errors could be passed on.
        ours = with_lensing_alone(dataset.select(dataset.cmb_names + rest), fiducial.lensed)
        assert ours.lensing_alone is not None
        forms.append(ours.lensing_alone)
    alone = _side_by_side(forms, simulated=dataset.simulated)
    # Between two forms, the lensing blocks keep what they share without any marginalization.
    between = {
        label: {p: m for p, m in term.items() if not any(set(p) <= set(f.blocks) for f in forms)}
        for label, term in dataset.select(["pp"]).terms.items()
    }
    alone = replace(alone, terms=merged(alone.terms, {n: t for n, t in between.items() if t}))
    precision_matrix(alone.covariance(), "the marginalized covariance")
    return alone


def _with_tau_nl(dataset: DataSet, table: ModulationTable, *, check: bool) -> DataSet:
    assert dataset.fiducial is not None
    dataset = replace(dataset, tau_nl=table.read(dataset.fiducial.zeta, check=check))
    dataset = dataset.cut({"tau_nl": table.ell_range} if table.ell_range else {})
    assert dataset.tau_nl is not None
    dataset.tau_nl.relative_precision()  # It refuses a covariance that cannot be inverted.
    return dataset
