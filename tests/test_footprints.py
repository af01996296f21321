import healpy as hp
import numpy as np
import pytest
from pydantic import TypeAdapter

from cmblenslike import InputError
from cmblenslike.experiment.sky import ExperimentSky, Footprints, MaskFile, OverlapSettings, Sky

SKIES = {"a.cmb": 0.6, "a.lensing": 0.5, "b.cmb": 0.25, "b.lensing": 0.2, "c.cmb": 1.0}


def footprints(*overlaps, skies=SKIES):
    entries = [OverlapSettings(between=(a, b), fraction=f) for a, b, f in overlaps]
    return Footprints.from_settings(skies, entries)


def mask_file(path, nside, weight, frame="G", *, nest=False, **settings):
    """Write a function of the galactic direction as a mask in ``frame``."""
    directions = np.array(hp.pix2vec(nside, np.arange(12 * nside**2), nest))
    mask = weight(*hp.Rotator(coord=[frame or "G", "G"])(directions))
    hp.write_map(path, mask, nest=nest, coord=frame, dtype=np.float32)
    return MaskFile(file=path, **settings)


def test_an_experiment_stands_for_its_footprints_unless_one_is_named():
    found = footprints(("B.lensing", "a", 0.1), ("a", "b", 0.2), ("a", "a", 0.4))
    assert found.scale("a.lensing", "b.cmb") == pytest.approx(0.2 / (0.5 * 0.25))
    assert found.scale("a.cmb", "b.lensing") == pytest.approx(0.1 / (0.6 * 0.2))
    assert found.overlap("a.cmb", "a.lensing") == 0.4
    assert found.scale("a.cmb", "a.cmb") == pytest.approx(1 / 0.6)
    assert found.scale("b.cmb", "c.cmb") == 1
    with pytest.raises(InputError, match=r"between: \[b.cmb, b.lensing\]"):
        found.scale("b.cmb", "b.lensing")


@pytest.mark.parametrize(
    ("overlaps", "message"),
    [
        ([("a", "d", 0.1)], "'d' is not one of a.cmb"),
        ([("a", "b", 0.22)], r"b.lensing \(0.2\) cannot overlap by 0.22, but only by 0 to 0.2"),
        ([("a", "a", 0.05)], "only by 0.1 to 0.5"),
        ([("a", "b", 0.1), ("b", "a", 0.2)], "given both 0.1 and 0.2"),
    ],
)
def test_bad_overlaps_are_named(overlaps, message):
    with pytest.raises(InputError, match=message):
        footprints(*overlaps)


def test_masks_of_other_sizes_and_frames_give_the_integrals_of_their_weights(tmp_path):
    # With u = (1 + z) / 2, which is uniform on the sphere, the mean of u^n is 1 / (n + 1).
    ramp = mask_file(tmp_path / "a.fits", 32, lambda x, y, z: (1 + z) / 2, "C", nest=True)
    north = mask_file(tmp_path / "b.fits", 64, lambda x, y, z: z > 0, "E")
    found = footprints(skies={"a.cmb": ramp, "a.lensing": ramp, "b.cmb": north, "c.cmb": 1.0})
    assert found.fractions == pytest.approx(
        {"a.cmb": 5 / 9, "a.lensing": 9 / 25, "b.cmb": 0.5, "c.cmb": 1}, rel=2e-3
    )
    assert found.scale("a.cmb", "a.lensing") == pytest.approx(15 / 7, rel=2e-3)
    assert found.scale("a.cmb", "b.cmb") == pytest.approx(2 * 7 / 8, rel=2e-3)
    assert found.scale("b.cmb", "a.lensing") == pytest.approx(2 * 31 / 32, rel=2e-3)
    assert found.scale("a.lensing", "c.cmb") == pytest.approx(1)


def test_a_mask_needs_its_frame_only_beside_another(tmp_path):
    silent = mask_file(tmp_path / "a.fits", 4, lambda x, y, z: z > 0.1, None)
    other = mask_file(tmp_path / "b.fits", 4, lambda x, y, z: z < -0.1)
    assert footprints(skies={"cmb": silent}).fraction("cmb") == pytest.approx(88 / 192)
    with pytest.raises(InputError, match=r"a.fits: its header is silent on its coordinates"):
        footprints(skies={"a.cmb": silent, "b.cmb": other})
    stated = MaskFile(file=silent.file, frame="galactic")
    assert footprints(skies={"a.cmb": stated, "b.cmb": other}).scale("a.cmb", "b.cmb") == 0
    with pytest.raises(InputError, match="`frame: ecliptic`, but its header says galactic"):
        footprints(skies={"a.cmb": stated, "b.cmb": MaskFile(file=other.file, frame="ecliptic")})


def test_a_sky_is_a_number_a_path_or_one_for_each_part(tmp_path):
    (file := tmp_path / "mask.fits").touch()
    assert TypeAdapter(Sky).validate_python("4e-2") == 0.04

    def sky(value):
        return ExperimentSky.from_dict(value, folder=tmp_path)

    assert sky(0.3) == ExperimentSky(cmb=0.3, lensing=0.3, overlap=0.3)
    assert sky("mask.fits") == sky({"file": "mask.fits"})
    assert sky({"cmb": "mask.fits", "lensing": 0.2}).cmb == MaskFile(file=file)
    with pytest.raises(InputError, match=r"other.fits does not exist"):
        sky("other.fits")
