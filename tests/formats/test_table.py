import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cmblenslike.base.errors import InputError
from cmblenslike.formats.table import read_table, table_bytes

KNOWN = ("l", "tt", "ee")


def table_of(tmp_path, contents):
    path = tmp_path / "table.txt"
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return read_table(path)


@pytest.mark.parametrize(
    "text",
    [
        "# l tt ee\n2 1.5 -3e-2\n3 2.5 4\n",
        "    L    TT     EE\n  2   0.15E+01  -0.3E-01\n  3  2.5  4",
        "\ufeffell,TT,EE\r\n2,1.5,-0.03\r\n3,2.5,4\r\n",
        "l tt ee\r2 1.5 -0.03\r3 2.5 4\r",
        "2018 spectra of a test\n\nl\tTT\tEE\n\n2\t1.5\t-0.03\n\n3\t2.5\t4\n\n",
        "Spectra;;\nl;TT;EE\n2;1.5;-0.03\n;;\n3;2.5;4\n;;\n",
        '"l","TT","EE"\n"2","1.5","-0.03"\n"3","2.5","4"\n',
        "l, TT [uK^2], EE (uK^2),\n2, 1.5, -0.03,\n3, 2.5, 4,\n",
        "l,Dl TT,Dl EE\n2,1.5,-0.03\n3,2.5,4\n",
        "# for l=2 to 3\n#\n# 1:l   2:TT   3:EE\n 2 1.5 -0.03 # first\n# remark\n 3 2.5 4\n",
        "l EE TT\n- uK2 uK2\n2.0 -.03 +1.5\n3.0 4 2.5\n",
        "l,TT,EE,source\n2,1.5,-0.03,ACT\n3,2.5,4,SPT\n",
        'maps,l,TT,EE\n100x143,2,1.5,-0.03\n"143, 217",3,2.5,4\n',
        'l,TT,EE,"notes, mine"\n2,1.5,-0.03,\n3,2.5,4,low; check\n',
        "l,TT,EE,notes\n2,1.5,-0.03,a long remark that has many words\n3,2.5,4,\n",
        "l,TT,EE,notes\n2,1.5,-0.03,\n3,2.5,4,\n",
        "a;b;c;l;TT;EE;d\nw;x;y;2;1.5;-0.03;z\nw;x;y;3;2.5;4;z\n",
        "l\tTT\tnotes\tEE\n2\t1.5\tas good as it gets\t-0.03\n3\t2.5\t\t4\n",
        "l TT EE flag\n2 1.5 -0.03 ok\n3 2.5 4 ok\n",
        b"# in \xb5K\nl TxT ExE\n2 1.5 -0.03\n3 2.5 4\n",
    ],
)
def test_every_layout_gives_the_same_columns(tmp_path, text):
    columns = table_of(tmp_path, text).columns(KNOWN)
    assert {name: list(column) for name, column in columns.items()} == {
        "l": [2, 3],
        "tt": [1.5, 2.5],
        "ee": [-0.03, 4],
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row of numbers"),
        ("l;tt\n2;1,5\n", "line 2 holds '1,5'.*decimal point"),
        ("l\ttt\n2\t1,5\n", "line 2 .*decimal point"),
        ("l tt\n2 1.O\n3 2\n", "line 2 holds '1.O'"),
        ("l tt\n2 n/a\n3 2\n", "line 2 holds 'n/a'"),
        ("l,tt,ee\n2,,1\n3,2,1\n", "line 2 holds ''"),
        ("1,2\n#N/A,3\n4,5\n", "line 2 holds '#N/A'"),
        ("l tt\n2 1\n\n3\n", "line 4 has 1 columns"),
        ("l tt\n2 1\n3 nan\n", "line 3 holds NaN"),
        ("l tt\n2 1\nl ee\n2 1\n", "line 3 holds 'l'"),
        ("l tt\n2 1\n".encode("utf-16"), "not UTF-8"),
        ("l,tt,notes\n2,1,ok\n3,x,ok\n", "line 3 holds 'x'"),
        ("l,tt,ee\n2,1,none\n3,1,none\n", "line 2 holds 'none'"),
        ("l,tt,notes\n2,1,ok\n3,inf,ok\n", "line 3 holds NaN"),
        ("l tt\n2 1\n3 2 oops\n", "line 3 has 3 columns"),
        ("bin tt\n2 1,5\n3 2,5\n", "line 2 holds '2 1'"),
        ("Error 404: not found\n", "no row of numbers"),
        ("l tt TT\n2 1 1\n", "two columns named tt"),
    ],
)
def test_a_fault_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"table.txt.*{cause}"):
        table_of(tmp_path, text).columns(KNOWN)


def test_a_matrix_loses_its_labels_but_no_miswritten_numbers(tmp_path):
    assert table_of(tmp_path, ",a,b\na,2,1\nb,1,3\n").matrix().tolist() == [[2, 1], [1, 3]]
    assert table_of(tmp_path, "2018 TT values\n2\n3\n").matrix().tolist() == [[2], [3]]
    assert table_of(tmp_path, "TT,2\nEE,3\n").matrix().tolist() == [[2], [3]]
    with pytest.raises(InputError, match="line 1 holds '5uK'"):
        table_of(tmp_path, "100,5uK\n200,6uK\n").matrix()


def test_stated_names_must_fit_the_file(tmp_path):
    table = table_of(tmp_path, "l tt ee\n2 1 5\n")
    assert list(table.columns(KNOWN, ["L", "skip", "EE"])) == ["l", "ee"]
    with pytest.raises(InputError, match="header calls column 2 tt"):
        table.columns(KNOWN, ["l", "ee", "tt"])
    with pytest.raises(InputError, match="has 3 columns"):
        table.columns(KNOWN, ["l", "tt"])


def test_numpy_arrays_are_read_but_never_unpickled(tmp_path):
    path = tmp_path / "table.npy"
    np.save(path, np.arange(3))
    assert read_table(path).matrix().tolist() == [[0], [1], [2]]
    np.save(path, np.array([{}]))
    with pytest.raises(InputError, match="not a NumPy array"):
        read_table(path)


@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2),
        elements=st.floats(allow_nan=False, allow_infinity=False),
    )
)
def test_writing_loses_no_digit(tmp_path_factory, matrix):
    table = table_of(tmp_path_factory.mktemp("table"), table_bytes(matrix, title="A title"))
    assert np.array_equal(table.matrix(), matrix)


def test_a_written_table_loses_nothing_whatever_its_zeros():
    rng = np.random.default_rng(0)
    for shape in (7,), (1, 1), (40, 4):
        values = rng.normal(size=shape) * (rng.random(shape) < 0.4)
        text = table_bytes(values, title="Two\nlines").decode().splitlines()
        assert text[:2] == ["# Two", "# lines"]
        np.testing.assert_array_equal(np.loadtxt(text).reshape(shape), values)
