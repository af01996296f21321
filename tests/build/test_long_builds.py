"""Stopping, resuming, sharing and spreading a build, through the command line."""

import errno
import signal
import subprocess
import sys
import time
from math import ceil
from pathlib import Path

import numpy as np
import pytest
import yaml

from cmblenslike import InputError, load
from cmblenslike.build.assemble import assemble
from cmblenslike.build.outputs import Outputs
from cmblenslike.build.run import build, estimate_cost
from cmblenslike.build.schedule import shares
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bundled import SETTINGS

TOOLS = Path(sys.executable).parent
COMMAND = [TOOLS / "cmblenslike", "build", "settings.yaml", "--output", "out.npz"]
LENSING = {"estimator": "temperature", "cmb_range": [4, 32], "linear_corrections": False}
TINY = {
    "nside": 16,
    "lmax": 32,
    "splits": [{"beam": 60, "noise": {"temperature": 100, "contrast": 2}}],
    "cmb": {"tt": {"edges": [4, 16, 30]}},
    "lensing": LENSING | {"bins": {"edges": [2, 20]}},
    "simulations": {"count": 8},
}


def records(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*.store/*/*.npz")}


def in_process(folder, **changes):
    return build(
        BuildSettings.from_dict(TINY | changes), folder / "out.store", progress=False
    ).dataset


def start(folder, *prefix):
    (folder / "settings.yaml").write_text(yaml.safe_dump(TINY))
    return subprocess.Popen(
        [*prefix, *COMMAND],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A shell's background jobs ignore Ctrl-C, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def assert_same(dataset, expected):
    np.testing.assert_allclose(dataset.values, expected.values, rtol=1e-6)
    np.testing.assert_allclose(dataset.covariance(), expected.covariance(), rtol=1e-6)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    return folder, in_process(folder)


def test_the_same_command_carries_on_after_ctrl_c_and_kill(tmp_path, finished):
    for stop, done in ((signal.SIGINT, 4), (signal.SIGKILL, 8)):
        process = start(tmp_path)
        while len(records(tmp_path)) < done and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[0]
    kept = records(tmp_path)
    assert 8 <= len(kept) < 18
    # Two builds at once, in one folder.
    logs = [process.communicate()[0] for process in [start(tmp_path), start(tmp_path)]]
    assert sorted("Wrote out.npz and out.report.png" in log for log in logs) == [False, True]
    assert any("No work is lost" in log for log in logs)
    assert kept.items() <= records(tmp_path).items()
    assert_same(load(tmp_path / "out.npz"), finished[1])


def test_each_output_has_its_own_report(tmp_path):
    for name in ("run.v1", "run.v2", "small.npz"):
        Outputs.at(tmp_path / name, replace=False).write(
            Path.touch, {"report": Path.touch}, tmp_path
        )
    reports = {"run.v1.report.png", "run.v2.report.png", "small.report.png"}
    assert {path.name for path in tmp_path.iterdir()} == reports | {"run.v1", "run.v2", "small.npz"}


@pytest.mark.parametrize("force", [False, True])
def test_a_data_set_that_appears_during_a_build_is_left_alone(tmp_path, force):
    def write(outputs, text, figure="report"):
        outputs.write(save := lambda file: file.write_text(text), {figure: save}, tmp_path)

    path = tmp_path / "out.npz"
    first, second = (Outputs.at(path, replace=force) for _ in range(2))
    write(first, "first")
    with pytest.raises(InputError, match="was written while this build ran"):
        write(second, "second")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["first"] * 2
    write(Outputs.at(path, replace=True), "third", "null_tests")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["third"] * 2


def test_a_full_disk_loses_nothing(tmp_path, finished, monkeypatch):
    def full_after_three(descriptor):
        if len(records(tmp_path)) == 3:
            raise OSError(errno.ENOSPC, "No space left on device")

    with (
        monkeypatch.context() as patch,
        pytest.raises(InputError, match=r"No space left.*carries on"),
    ):
        patch.setattr("os.fsync", full_after_three)
        in_process(tmp_path)
    assert not list(tmp_path.rglob("*.partial"))
    assert_same(in_process(tmp_path), finished[1])


def test_more_simulations_and_other_bins_reuse_the_work_but_other_settings_do_not(finished):
    folder, dataset = finished
    before = records(folder)
    other_bins = {"lensing": LENSING | {"bins": {"edges": [2, 10, 25]}}, "covariance": "analytic"}
    assert len(in_process(folder, **other_bins, simulations={"count": 9}).blocks["pp"]) == 2
    assert len(records(folder).items() - before.items()) == 2  # Its spectra and its lensing.
    changed = in_process(folder, splits=[TINY["splits"][0] | {"beam": 61}])
    assert len(records(folder)) == 2 * (10 + 9)
    assert not np.array_equal(changed.values, dataset.values)


def test_two_ranks_give_the_data_set_of_one(tmp_path, finished):
    pytest.importorskip("mpi4py")
    log = start(tmp_path, TOOLS / "mpiexec", "-n", "2").communicate()[0]
    assert log.count("Wrote out.npz") == 1
    assert "tt: chi2 = " in log
    progress = [line.split(" [")[0] for line in log.splitlines() if line.startswith("simulations")]
    assert progress == ["simulations: 0/5", "simulations: 5/5"]
    assert_same(load(tmp_path / "out.npz"), finished[1])


THREE_RANKS = """
from pathlib import Path
from dataclasses import replace
from cmblenslike.build.assemble import assemble
from cmblenslike.build.matching import Matched
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims import Wrapped

class Counted(Wrapped):
    def changed(self, sky, which):
        made.append(which[:2])
        return sky
    def key(self):
        return {}

ranks, made = Ranks.from_environment(), []
given = assemble(BuildSettings.from_file("settings.yaml"), ranks=ranks)
for name, lost in ("fresh", "none"), ("resumed", "simulation-0000[1267].npz"):
    ranks.on_first(lambda: [path.unlink() for path in Path("store").rglob(lost)])
    matched = Matched(sims := Counted(given.sims), 2)
    named = {name: replace(own, sims=matched) for name, own in given.reconstructions.items()}
    result = replace(given, sims=sims, reconstructions=named).run("store", ranks, progress=False)
    everyones = sum(ranks.gathered(made), [])
    if result:
        result.dataset.save(f"{name}.npz")
        result.held_out[0][-1].save(f"{name}_held_out.npz")
        print(len(everyones))
    made.clear()
"""


def test_three_ranks_make_each_sky_once_and_fill_gaps(tmp_path):
    pytest.importorskip("mpi4py")
    simulations = {"count": 8, "power_matching": 2, "input_lmax": 64}
    values = TINY | {"simulations": simulations, "held_out": [{"count": 2}]}
    values["reconstructions"] = {"low": {"like": "lensing", "cmb_range": [4, 24]}}
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(values))
    command = [TOOLS / "mpiexec", "-n", "3", sys.executable, "-c", THREE_RANKS]
    counts = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=300).split()
    # Power matching looks at its skies once more. Each gap needs the sky before it.
    # A build that resumes also makes two skies again, to check the stage that is not ours.
    assert list(map(int, counts)) == [3 + 1 + 8 + 2, 1 + 4 + 2 + 2]
    alone = build(BuildSettings.from_dict(values), tmp_path / "alone", progress=False)
    for name in "fresh", "resumed":
        assert_same(load(tmp_path / f"{name}.npz"), alone.dataset)
        tests = load(tmp_path / f"{name}.npz").null_tests, alone.dataset.null_tests
        np.testing.assert_allclose(*(own.probabilities for own in tests), rtol=1e-4)
        assert_same(load(tmp_path / f"{name}_held_out.npz"), alone.held_out[0][-1])


@pytest.mark.parametrize("size", [1, 2, 7, 256, 1000])
def test_ranks_get_even_shares_of_all_stages_together(size):
    counts = {"data": 1, "simulations": 600, "modulated skies": 30, "held-out skies": 45}
    stages = {name: range(count) for name, count in counts.items()}
    found = shares(stages, size, head_start=4)
    for name, tasks in stages.items():
        assert [task for share in reversed(found) for task in share[name]] == list(tasks)
    first, *others = (sum(map(len, share.values())) for share in found)
    assert found[0]["data"]
    assert max(others, default=0) <= ceil(680 / size) >= (first + 4 if first > 1 else 0)


def test_one_failing_rank_stops_all_with_its_error(tmp_path, finished):
    pytest.importorskip("mpi4py")
    for store in (finished[0] / "out.store").iterdir():
        # A folder in place of the second rank's first record makes only that rank fail.
        (tmp_path / "out.store" / store.name / "simulation-00000.npz").mkdir(parents=True)
    process = start(tmp_path, TOOLS / "mpiexec", "-n", "2")
    assert "rank 1: cannot write" in process.communicate(timeout=300)[0]
    assert process.returncode
    assert not (tmp_path / "out.npz").exists()


def test_one_process_loads_neither_cobaya_nor_mpi():
    script = (
        "import sys; from cmblenslike.build.run import Ranks; Ranks.from_environment().wait(); "
        "print({'cobaya', 'mpi4py'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("setup", "message"),
    [("", "by another MPI than mpi4py's"), ("sys.modules['mpi4py'] = None", "needs mpi4py and")],
)
def test_ranks_that_cannot_talk_are_refused(setup, message):
    pytest.importorskip("mpi4py")
    script = (
        f"import os, sys; os.environ['SLURM_STEP_NUM_TASKS'] = '2'; {setup}\n"
        "from cmblenslike.build.parallel import Ranks; Ranks.from_environment()"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "InputError: 2 ranks were started" in run.stderr and message in run.stderr


def test_a_dry_run_writes_nothing_and_predicts_the_disk(tmp_path, finished):
    cost = estimate_cost(BuildSettings.from_dict(TINY), tmp_path / "out.store")
    assert not list(tmp_path.iterdir())
    size = sum(path.stat().st_size for path in finished[0].glob("*/*/*-00001.npz")) / len(
        list(finished[0].glob("*/*/simulation-00001.npz"))
    )
    assert cost.tasks == 9
    assert cost.disk_bytes == pytest.approx(9 * size, rel=0.25)
    assert cost.seconds > 0
    assert cost.memory_bytes > 5e7
    assert estimate_cost(BuildSettings.from_dict(TINY), finished[0] / "out.store").tasks == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nside": 16384}, "nside: Input should be less than or equal to 8192"),
        ({"simulations": {"count": 10**7}}, "less than or equal to 100000"),
        ({"lmax": 64}, "needs finer pixels"),
        ({"cmb": {"tt": {"edges": [4, 40]}}}, "cmb.tt reaches l = 39, past lmax"),
        ({"lensing": TINY["lensing"] | {"n0": "analytic"}}, "analytic holds only for an even"),
        ({"lensing": TINY["lensing"] | {"across_splits": True}}, "needs two splits"),
        ({"simulations": {"count": 8, "doppler": {"boost_factor": [2, 3]}}}, "one for each split"),
        ({"simulations": {"count": 8, "doppler": {}}, "deboosted": True}, "need no simulations"),
        ({"filter": {"kind": "optimal", "tolerance": 0.1}}, "less than or equal to 0.01"),
        ({"filter": {"templates": [__file__]}}, "only the optimal filter"),
        ({"splits": [TINY["splits"][0] | {"data": __file__}]}, "pixel_window must be given"),
        ({"splits": [TINY["splits"][0] | {"simulations": {"files": "sim.fits"}}]}, "needs %d"),
    ],
)
def test_bad_settings_are_refused_before_any_work(changes, message):
    with pytest.raises(InputError, match=message):
        assemble(BuildSettings.from_dict(TINY | changes))


@pytest.mark.parametrize("name", ["small_build", "planck_like"])
def test_the_example_settings_are_valid(name):
    assert BuildSettings.from_file(SETTINGS / f"{name}.yaml").polarized
