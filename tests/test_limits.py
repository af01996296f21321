import resource
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from cmblenslike import InputError
from cmblenslike.base import limits
from cmblenslike.build.assemble.memory import describe_cost, peak_memory, require_room
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bundled import SETTINGS
from cmblenslike.forecast_settings import ForecastSettings

BENCHMARKS = Path(__file__).parents[1] / "benchmarks" / "settings"
LARGE_BUILD = yaml.safe_load((BENCHMARKS / "large_build.yaml").read_text())
HUGE_FORECAST = {
    "noise": {"temperature": 5, "beam": 2},
    "sky_fraction": 0.5,
    "cmb": {name: {"range": [2, 3001], "width": 1} for name in ("tt", "te", "ee")},
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Stand in for Linux's files, on a machine with 15 GB and 1 GB of swap."""
    monkeypatch.setattr(limits, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (resource.RLIM_INFINITY,) * 2)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    write({"proc/meminfo": "MemTotal: 14648438 kB\nMemFree: 1 kB\nSwapTotal: 976562 kB"})
    return write


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 4 * 10**9}),
        ("0::/", {"memory.max": 4 * 10**9}),
        ("5:cpu:/\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 4 * 10**9}),
    ],
)
def test_the_tightest_limit_counts(machine, membership, files):
    assert str(limits.memory_limit(processes=2)) == "this machine allows 8.0 GB"
    machine({"proc/self/cgroup": membership} | {f"cgroup/{n}": text for n, text in files.items()})
    assert str(limits.memory_limit()) == "this job's control group allows 4.0 GB"


def test_estimates_follow_the_measured_peaks():
    """The peaks are those of docs/performance.md, in GB."""
    planck = yaml.safe_load((SETTINGS / "planck_like.yaml").read_text()) | {"nside": 2048}
    optimal = planck | {"filter": {"kind": "optimal"}, "tau_nl": None}
    optimal["splits"] = planck["splits"][:1]
    small = yaml.safe_load((SETTINGS / "small_build.yaml").read_text())
    for values, peak in [(small, 0.73), (planck, 4.7), (optimal, 4.4), (LARGE_BUILD, 8.0)]:
        assert 0.85 < peak_memory(BuildSettings.from_dict(values)) / 1e9 / peak < 1.05
    for path, peak in [
        (SETTINGS / "low_noise.yaml", 0.41),
        (BENCHMARKS / "large_forecast.yaml", 1.3),
    ]:
        assert 0.85 < ForecastSettings.from_file(path).peak_memory / 1e9 / peak < 1.05


def test_a_filled_store_may_be_reduced_on_a_smaller_machine(machine, tmp_path):
    settings, store = BuildSettings.from_dict(LARGE_BUILD), tmp_path / "store"
    require_room(settings, store)
    with pytest.raises(InputError, match=r"about 8\.\d GB of memory, but this machine allows 4\.0"):
        require_room(settings, store, processes=4)
    machine({"store/work/simulation_0.npz": ""})
    require_room(settings, store, processes=4)


def test_a_dry_run_that_runs_out_still_gives_the_estimate(machine):
    settings = BuildSettings.from_dict(LARGE_BUILD)
    assert describe_cost(settings, lambda: "measured") == "measured"
    assert "Memory: about 8." in describe_cost(settings, lambda: bytearray(2**60))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
@pytest.mark.parametrize(
    ("command", "settings", "status", "expected"),
    [
        (["forecast"], HUGE_FORECAST, 1, "9000 bandpowers to l = 3001 needs about"),
        (["build", "--dry-run"], LARGE_BUILD | {"nside": 8192}, 0, "Memory: about 1"),
        (["build"], LARGE_BUILD | {"nside": 8192}, 1, "nside 8192 and lmax 5000 needs about 1"),
    ],
)
def test_under_a_cap_a_command_gives_its_estimate(tmp_path, command, settings, status, expected):
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(settings))
    script = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2); "
        "from cmblenslike.cli import main; main()"
    )
    arguments = [sys.executable, "-c", script, *command, "settings.yaml", "--output", "a.npz"]
    run = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True, check=False)
    said = run.stdout + run.stderr
    assert run.returncode == status and expected in said and "ulimit -v allows 3.8 GB" in said
    assert "Traceback" not in said and len(list(tmp_path.iterdir())) == 1
