"""Our estimates of the fraction of the whole sky that two experiments' maps have in common."""

from collections.abc import Collection

from cmblenslike.experiment.sky import OverlapSettings
from cmblenslike.published.spt3g_2018 import MAIN_FIELD

_OVERLAPS = {
    # Planck's CMB masks lie inside its lensing mask, and ACT's two masks nearly coincide.
    ("planck.cmb", "planck.lensing"): 0.57,
    ("act.cmb", "act.lensing"): 0.22,
    ("spt3g.cmb", "spt3g.lensing"): MAIN_FIELD,
    # ACT avoids the Galaxy as Planck's lensing does, which loses 4% more to point sources. Of that
    # part of ACT's outline, 96% is inside Planck's 60% mask, which loses 5%.
    ("act.cmb", "planck.lensing"): 0.23,
    ("act.lensing", "planck.lensing"): 0.22,
    ("act.cmb", "planck.cmb"): 0.22,
    ("act.lensing", "planck.cmb"): 0.21,
    # SPT-3G's main field is wholly inside Planck's Galactic masks, and 53% of it in ACT's outline.
    ("spt3g", "planck"): 0.034,
    ("spt3g", "act"): 0.019,
}


def overlaps_of(footprints: Collection[str]) -> list[OverlapSettings]:
    """Return the overlaps among these footprints, which are named as ``act.cmb`` is."""
    present = {*footprints, *(name.partition(".")[0] for name in footprints)}
    return [
        OverlapSettings(between=pair, fraction=fraction)
        for pair, fraction in _OVERLAPS.items()
        if present.issuperset(pair)
    ]
