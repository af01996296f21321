"""Joining CMB and lensing bandpowers that were published apart."""

from cmblenslike.dataset import DataSet
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.covariance import SkyCoverage, cross_terms, merged
from cmblenslike.theory.estimator import QuadraticEstimator


def join_parts(
    cmb: DataSet | None,
    lensing: DataSet | None,
    *,
    fiducial: Fiducial,
    estimator: QuadraticEstimator | None,
    sky: SkyCoverage,
) -> DataSet:
    """Put a CMB part and a lensing part in one data set. Either may be absent.

    The published covariances stay as they are. Given the ``estimator`` of the lensing part, the
    cross terms are computed for the windows of both parts.
    """
    parts = [part for part in (cmb, lensing) if part is not None]
    terms = [{label: dict(term) for label, term in part.terms.items()} for part in parts]
    if cmb and lensing and estimator:
        windows = {name: block.windows for name, block in cmb.blocks.items()}
        terms.append(
            cross_terms(fiducial, estimator, windows, lensing.blocks["pp"].windows, sky=sky)
        )
    return DataSet(
        blocks={name: block for part in parts for name, block in part.blocks.items()},
        terms=merged(*terms),
        sample_sizes={label: n for part in parts for label, n in part.sample_sizes.items()},
        lensing_alone=lensing.lensing_alone if lensing else None,
        fiducial=fiducial,
        simulated=any(part.simulated for part in parts),
    )
