import re

import cobaya
import numpy as np
import pytest

from cmblenslike.base.chain_rows import rows_record
from cmblenslike.base.errors import InputError
from cmblenslike.base.yaml_text import read_yaml, yaml_text
from cmblenslike.plots.chains import load_chain, plot_chains, triangle
from cmblenslike.plots.limits import limits_latex, limits_text
from cmblenslike.plots.posteriors import load_posteriors

ROWS = 10_000


def write_chain(root, *, shift=0.0, scale=1.0, seed=0, extra=None):
    """Independent draws: x and y correlated by 0.6, and a half-normal amplitude."""
    x, noise, amplitude, other = np.random.default_rng(seed).normal(size=(4, ROWS))
    columns = {"x": shift + scale * x, "y_a_b": 1e-9 * (0.6 * x + 0.8 * noise)}
    columns["amplitude"] = 100 * abs(amplitude)
    params = {
        "x": {"prior": {"min": -50, "max": 50}, "latex": r"\nosuchcommand{x}"},
        "y_a_b": {"prior": {"min": -1, "max": 1}},
        "amplitude": {"prior": {"min": 0, "max": 1e4}, "latex": r"\tau_\mathrm{NL}"},
    }
    if extra:
        columns[extra], params[extra] = other, {"prior": {"min": -50, "max": 50}}
    info = {"params": params, "likelihood": {"one": None}, "sampler": {"mcmc": {}}}
    root.parent.mkdir(exist_ok=True)
    root.with_name(f"{root.name}.updated.yaml").write_text(yaml_text(info))
    table = [np.ones(ROWS), x**2, *columns.values(), np.zeros(ROWS), np.zeros(ROWS), x**2, x**2]
    np.savetxt(root.with_name(f"{root.name}.1.txt"), np.transpose(table))
    return root


def numbers(section, name):
    line = next(line for line in section.splitlines() if line.startswith(f"  {name} "))
    return [float(n) for n in re.findall(r"[-+]?\d+\.?\d*(?:e[-+]\d+)?", line[len(name) + 2 :])]


def test_table_matches_the_distributions_drawn_from(tmp_path):
    first = write_chain(tmp_path / "_on $\\bad{$")
    second = write_chain(tmp_path / "off", shift=0.5, scale=1.2, seed=1, extra="more")
    table = plot_chains([first, second], tmp_path / "new" / "triangle.png", burn_in=0)
    limits, correlations, _, _, changes = table.split("\n\n")
    assert (tmp_path / "new" / "triangle.png").read_bytes().startswith(b"\x89PNG")
    assert limits.startswith(first.name)
    assert numbers(limits, "x") == pytest.approx([0, 1, -1, 1, -1.96, 1.96], abs=0.08)
    assert numbers(limits, "y_a_b")[1] == pytest.approx(1e-9, rel=0.03, abs=0)
    assert numbers(limits, "amplitude")[2:] == pytest.approx([99.4, 196], rel=0.04)
    assert limits.count("<") == 2
    assert numbers(correlations, "x")[1] == pytest.approx(0.6, abs=0.03)
    assert "The prior sets" not in table
    shift, noise, change, _, tension = numbers(changes, "x")
    assert noise == pytest.approx(np.sqrt(2 / ROWS), rel=0.2)
    assert shift == pytest.approx(0.5, abs=4 * noise)
    assert change == pytest.approx(20, abs=4)
    assert tension == pytest.approx(0.5 / np.hypot(1, 1.2), abs=4 * noise)


@pytest.mark.parametrize(
    ("prior", "draw", "reason"),
    [
        # The data rule out only high values, so the limit moves with the prior's lower edge.
        ({"min": -3, "max": 3}, lambda u, n: -3 + 3 * u + 0.3 * n * u, "edge of its prior at -3"),
        ({"dist": "loguniform", "a": 1, "b": 1e4}, lambda u, n: 10**u, "loguniform prior at 1"),
        ({"dist": "norm", "loc": 1, "scale": 0.1}, lambda u, n: 1 + 0.09 * n, "as wide as the"),
    ],
)
def test_limits_that_the_prior_sets_are_marked(tmp_path, prior, draw, reason):
    root, rng = write_chain(tmp_path / "run"), np.random.default_rng(0)
    info, rows = read_yaml(tmp_path / "run.updated.yaml"), np.loadtxt(tmp_path / "run.1.txt")
    info["params"]["x"]["prior"] = prior
    rows[:, 2] = draw(rng.uniform(size=ROWS), rng.normal(size=ROWS))
    (tmp_path / "run.updated.yaml").write_text(yaml_text(info))
    np.savetxt(tmp_path / "run.1.txt", rows)
    posteriors = load_posteriors([root], burn_in=0)
    (note,) = re.findall("The prior sets the limits of .*", limits_text(posteriors))
    assert "of x:" in note and reason in note
    assert limits_latex(posteriors).count("dagger") == 2


def test_labels_stay_text_in_the_latex_table_and_the_legend(tmp_path):
    roots = [write_chain(tmp_path / "a"), write_chain(tmp_path / "b", scale=2, extra="more")]
    labels = [r"_5% & $\Lambda$", r"$\input{x}$"]
    posteriors = load_posteriors(roots, labels=labels, burn_in=0)
    lines = [line for line in limits_latex(posteriors).splitlines() if " & " in line]
    head, x, y, amplitude, more = (line.removesuffix(r" \\").split(" & ") for line in lines)
    assert head == ["Parameter", r"\_5\% \& $\Lambda$", r"\$\textbackslash{}input\{x\}\$"]
    assert (x[0], x[2]) == (r"$\mathrm{x}$", r"$0.0 \pm 2.0$")
    assert re.fullmatch(r"\$\(-?0\.\d+ \\pm (1\.0.*-9|9\.\d.*-10)\}\$", y[1])
    assert re.fullmatch(r"\$< (19|20)\d\$ \(95\\%\)", amplitude[1])
    assert more[1] == "--"
    legend = triangle(posteriors, ["x", "more"]).legends[0]
    assert [text.get_text() for text in legend.get_texts()] == [labels[0], r"\$\input{x}\$"]


def test_one_parameter_of_a_chain_named_by_its_file(tmp_path):
    write_chain(tmp_path / "run")
    table = plot_chains([tmp_path / "run.1.txt"], tmp_path / "x.pdf", params=["x"])
    assert table.startswith("run\n") and "amplitude" not in table
    assert (tmp_path / "x.pdf").read_bytes().startswith(b"%PDF")


def test_burn_in_is_dropped_once(tmp_path):
    assert load_chain(write_chain(tmp_path / "run"), burn_in=0.3).numrows == 0.7 * ROWS
    with (tmp_path / "run.updated.yaml").open("a") as info:
        info.write("post: {skip: 0.3}\n")
    assert load_chain(tmp_path / "run", burn_in=0.3).numrows == ROWS


def test_python_in_a_chains_input_is_not_run(tmp_path):
    write_chain(tmp_path / "run")
    with (tmp_path / "run.updated.yaml").open("a") as info:
        info.write(f"more: !!python/object/apply:os.mkdir ['{tmp_path / 'ran'}']\n")
    with pytest.raises(InputError, match="cannot read the chain"):
        load_chain(tmp_path / "run")
    assert not (tmp_path / "ran").exists()


def test_a_chain_with_an_open_prior_and_python_objects_in_its_first_input_is_read(tmp_path):
    root = write_chain(tmp_path / "run")
    path = tmp_path / "run.updated.yaml"
    path.write_text(path.read_text().replace("max: 10000.0", "max: .inf"))
    assert ".inf" in path.read_text()
    (tmp_path / "run.input.yaml").write_text("likelihood: {one: !!python/name:math.cos ''}\n")
    assert load_chain(root).numrows == 0.7 * ROWS


@pytest.mark.parametrize(
    ("root", "output", "options", "message"),
    [
        ("missing/run", "a.png", {}, "no chain at"),
        ("run", "a.png", {"params": ["z"]}, "'z' is not one of x, y_a_b"),
        ("run", "a.docx", {}, "'docx' is not one of"),
        ("run", "a.png", {"burn_in": 30}, "burn_in is 30"),
        ("empty", "a.png", {}, "chain .*empty"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, root, output, options, message):
    write_chain(tmp_path / "run")
    write_chain(tmp_path / "empty")
    (tmp_path / "empty.1.txt").write_text("# weight minuslogpost\n")
    with pytest.raises(InputError, match=message):
        plot_chains([tmp_path / root], tmp_path / output, **options)


def update(root, **blocks):
    path = root.with_name(f"{root.name}.updated.yaml")
    path.write_text(yaml_text(read_yaml(path) | blocks))


def gaussian_run(output, **options):
    return {
        "likelihood": {"normal": "lambda x: -(x / 0.025) ** 2 / 2"},
        "params": {"x": {"prior": {"min": -1, "max": 1}, "ref": 0, "proposal": 0.05}},
        "sampler": {"mcmc": {"seed": 1, "max_samples": 2000, "Rminus1_stop": 0, **options}},
        "output": output,
    }


def test_a_tempered_chain_in_a_folder_is_cooled_once(tmp_path):
    output = f"{tmp_path}/hot/"
    cobaya.run(gaussian_run(output, temperature=4))
    cobaya.post({"output": output, "post": {"suffix": "cut", "skip": 0.3, "add": {}}})
    names = ("hot", "hot/1.txt", "hot/.post.cut")
    chains = [load_chain(tmp_path / name) for name in names]
    for chain in chains:
        noise = (2 * chain.getEffectiveSamples(0)) ** -0.5
        assert noise < 0.05 and chain.std("x") == pytest.approx(0.025, rel=4 * noise)
    # The burn-in that cobaya-post dropped is not dropped again.
    assert chains[2].numrows == len(np.loadtxt(tmp_path / "hot/.post.cut.1.txt"))
    assert plot_chains([tmp_path / "hot"], tmp_path / "x.png").startswith("hot\n")


@pytest.mark.parametrize("sampler", [{"polychord": None}, {"other": {"sampler_type": "nested"}}])
def test_a_nested_samplers_rows_are_all_kept(tmp_path, sampler):
    update(write_chain(tmp_path / "run"), sampler=sampler)
    assert load_chain(tmp_path / "run").numrows == ROWS


def test_nan_matters_only_in_a_column_that_is_asked_for(tmp_path):
    root = write_chain(tmp_path / "run")
    table = np.loadtxt(tmp_path / "run.1.txt")
    table[::7, -2] = np.nan
    np.savetxt(tmp_path / "run.1.txt", table)
    limits = plot_chains([root], tmp_path / "x.png", params=["x"])
    assert numbers(limits, "x")[1] == pytest.approx(1, abs=4 / np.sqrt(1.4 * ROWS))
    with pytest.raises(InputError, match="column chi2 holds NaN"):
        plot_chains([root], tmp_path / "x.png", params=["chi2"])


@pytest.mark.parametrize(
    ("check", "start"),
    [
        ({"passed": True, "rows": None}, "run\n"),
        ({"passed": True}, "WARNING: run: its rows are UNCHECKED .* does not say which rows"),
        ({"passed": False, "faults": ["the scatter"]}, "WARNING: run: it FAILED .*the scatter"),
        (None, "WARNING: run: its surrogate is UNCHECKED"),
    ],
)
def test_the_table_says_if_a_surrogate_has_not_passed(tmp_path, check, start):
    update(write_chain(tmp_path / "run"), theory={"cmblenslike.sampling.CambSurrogate": None})
    if check:
        check = check | {
            key: rows_record([tmp_path / "run.1.txt"]) for key in check.keys() & {"rows"}
        }
        (tmp_path / "run.check.yaml").write_text(yaml_text(check))
    assert re.match(start, plot_chains([tmp_path / "run"], tmp_path / "x.png", params=["x"]))


def test_a_chain_that_counts_planck_twice_is_refused(tmp_path):
    twice = {"cmblenslike.Planck": None, "planck_2018_lensing.native": None}
    update(write_chain(tmp_path / "run"), likelihood=twice)
    with pytest.raises(InputError, match="Planck's pp, which would be counted twice"):
        load_chain(tmp_path / "run")


def test_the_reference_model_is_marked_and_our_parameters_have_symbols(tmp_path):
    posteriors = load_posteriors([write_chain(tmp_path / "run", extra="A_phiphi")], burn_in=0)
    figure = triangle(posteriors, ["x", "A_phiphi"], markers={"x": 6})
    (panel,) = (axes for axes in figure.axes if axes.get_ylabel())
    assert panel.get_ylabel() == r"$A_{\phi\phi}$" and panel.get_xlim()[1] > 6
    lines = {(*line.get_xdata(), *line.get_ydata()) for line in panel.lines}
    assert {(6, 6, 0, 1), (0, 1, 1, 1)} <= lines
    with pytest.raises(InputError, match="'z' is not one of"):
        triangle(posteriors, markers={"z": 0})
