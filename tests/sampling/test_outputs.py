from math import inf

from cobaya.yaml import yaml_load_file

from cmblenslike.base.chain_rows import rows_record
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.sampling.outputs import ChainFiles


def test_cobaya_and_we_read_the_same_check_in_its_order(tmp_path):
    report = {"passed": False, "chi2_scatter": inf, "mean_shifts": {"y": 1e-5, "on": 0, "1e5": 0}}
    files = ChainFiles(str(tmp_path / "run"))
    files.write_check(report)
    assert files.check.read_text().startswith("passed: false\nchi2_scatter: .inf\n")
    report["rows"] = rows_record([])
    assert yaml_load_file(str(files.check)) == read_yaml(files.check) == report
