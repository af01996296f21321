"""Every number here spells out the bandpowers that it belongs to, so none can slip unseen."""

from itertools import combinations_with_replacement

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from cmblenslike import DataSet, JointLikelihood, load
from cmblenslike.dataset.bandpowers import Bandpowers, TauNLSpectrum
from cmblenslike.theory.binning import Bins

SIZES = {"tt": 6, "te": 4, "ee": 5, "pp": 3, "tau_nl": 4}


def tags(name, ell_min):
    return 100.0 * list(SIZES).index(name) + ell_min


def block_of(name):
    bins = Bins.from_edges(range(2, 5 + 3 * SIZES[name], 3))
    tag = tags(name, bins.ell_min)
    rows = np.outer(tag, np.ones(4))
    extras = {"corrections": {"tt": 3 * rows}, "offset": 4 * tag, "templates": {"A": 5 * tag}}
    return Bandpowers(bins=bins, values=tag, windows=2 * rows, **extras)


def pair_tags(rows, columns):
    return 1000 * rows[:, None] + columns


def labelled():
    blocks = {name: block_of(name) for name in SIZES if name != "tau_nl"}
    pairs = {
        (a, b): pair_tags(blocks[a].values, blocks[b].values)
        for a, b in [*combinations_with_replacement(blocks, 2), ("pp", "tt")]
    }
    terms = {"reversed": {("pp", "tt"): pairs.pop(("pp", "tt"))}, "all": pairs}
    ells = np.arange(2, 2 + SIZES["tau_nl"])
    tag = tags("tau_nl", ells)
    names = ("estimates", "noise", "lensing_bias", "fiducial_noise", "monte_carlo_variance")
    tau_nl = TauNLSpectrum(
        ells=ells, covariance=pair_tags(tag, tag), windows=tag[:, None], **dict.fromkeys(names, tag)
    )
    own = {"own": {("pp", "pp"): pairs["pp", "pp"]}}
    alone = DataSet(blocks={"pp": blocks["pp"]}, terms=own, simulated=True)
    return DataSet(blocks=blocks, terms=terms, tau_nl=tau_nl, lensing_alone=alone, simulated=True)


def assert_aligned(dataset):
    tag = {name: tags(name, part.bins.ell_min) for name, part in dataset.parts.items()}
    for name, block in dataset.blocks.items():
        fields = [block.values, block.windows[:, 0], block.corrections["tt"][:, 0], block.offset]
        assert np.array_equal([*fields, block.templates["A"]], np.outer(range(1, 6), tag[name]))
        assert np.array_equal(dataset.values[dataset.slices[name]], tag[name])
    for label, term in dataset.terms.items():
        whole, at = dataset.covariance([label]), dataset.slices
        for a, b in term:
            assert np.array_equal(whole[at[a], at[b]], pair_tags(tag[a], tag[b]))
            assert a == b or np.array_equal(whole[at[b], at[a]], pair_tags(tag[a], tag[b]).T)
    if spectrum := dataset.tau_nl:
        for vector in (*spectrum.vectors.values(), spectrum.windows[:, 0]):
            assert np.array_equal(vector, tag["tau_nl"])
        assert np.array_equal(spectrum.covariance, pair_tags(tag["tau_nl"], tag["tau_nl"]))
    if dataset.lensing_alone:
        assert np.array_equal(dataset.lensing_alone.values, tag["pp"])
        assert_aligned(dataset.lensing_alone)


def shuffled(dataset, data):
    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    parts = dataset.parts
    return dataset.take({n: rng.permutation(len(parts[n])) for n in rng.permutation(list(parts))})


def selected(dataset, data):
    use = data.draw(st.lists(st.sampled_from(list(dataset.parts)), min_size=1, unique=True))
    result = dataset.select(use)
    assert set(result.parts) == set(use)
    return result


def cut(dataset, data):
    name = data.draw(st.sampled_from(list(dataset.parts)))
    lowest, highest = data.draw(st.integers(0, 6)), data.draw(st.integers(4, 22))
    bins = dataset.parts[name].bins
    ends = zip(bins.ell_min, bins.ell_max, strict=True)
    inside = [low for low, high in ends if lowest <= low and high <= highest]
    assume(inside)
    result = dataset.cut({name: (lowest, highest)})
    assert list(result.parts[name].bins.ell_min) == inside
    return result


@given(st.lists(st.sampled_from([shuffled, selected, cut]), min_size=1, max_size=6), st.data())
def test_any_sequence_of_steps_keeps_everything_aligned(tmp_path_factory, steps, data):
    dataset = labelled()
    for step in steps:
        dataset = step(dataset, data)
        assert_aligned(dataset)
        count = len(dataset.blocks)
        assert len(dataset.terms.get("all", ())) == count * (count + 1) // 2
    path = tmp_path_factory.mktemp("aligned") / "dataset.npz"
    dataset.save(path)
    assert_aligned(load(path))


SMALL = load("low_noise").cut(dict.fromkeys(["tt", "te", "ee", "bb", "pp"], (2, 400)))


@given(st.data(), st.integers(100, 400))
def test_chi_squared_does_not_depend_on_the_order(data, highest):
    spectra = {name: 1.02 * cl for name, cl in SMALL.fiducial.lensed.items()}
    options = {"ell_range": {"te": [2, highest], "pp": [20, highest], "tau_nl": [3, 30]}}
    parameters = {"tau_NL": 50, "n_tau_NL": 0.1, "A_point_sources": 3}
    before, after = (
        JointLikelihood(dataset, **options).chi_squared(spectra, **parameters)
        for dataset in (SMALL, shuffled(SMALL, data))
    )
    assert before > 1 and abs(after / before - 1) < 1e-9
