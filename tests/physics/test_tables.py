import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_freezein import InputError
from bayes_freezein.physics.tables import read_table

WANTED = ("T", "g_rho", "g_s")
EXPECTED = [[0.001, 0.15, 1200.0], [10.5, 26.75, 104.5], [10.6, 25.25, 104.25]]
ROWS = "0.001,10.5,10.6\n0.15,26.75,25.25\n1200,104.5,104.25\n"
CLEAN = "T,g_rho,g_s\n" + ROWS
IN_MEV = "1,10.5,10.6\n150,26.75,25.25\n1.2e6,104.5,104.25\n"

FORMS = {
    "clean": CLEAN,
    "spaces": CLEAN.replace(",", "   "),
    "tabs": CLEAN.replace(",", "\t"),
    "aligning tabs": CLEAN.replace(",", "\t\t"),
    "padded commas": CLEAN.replace(",", "  , "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "descending": "T,g_rho,g_s\n" + "\n".join(ROWS.split()[::-1]),
    "german spreadsheet": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "trailing delimiters": CLEAN.replace("\n", ",,\n") + ",,,,\n",
    "title and blank rows": "Degrees of freedom 2020,,\n,,\n" + CLEAN.replace("\n", "\n\n"),
    "header in a comment": "# A table\n# T  geff  heff\n" + ROWS.replace(",", " "),
    "numbered comment": "# 1. T [GeV]   2. g_*rho   3. g_*s\n#\n" + ROWS.replace(",", " "),
    "latex names": "$T$,$g_*$,$g_{*s}$\n" + ROWS,
    "comments between": CLEAN.replace("10.6\n", "10.6  # neutrinos\n% QCD\n"),
    "other order": "g_s,T,g_rho\n10.6,0.001,10.5\n25.25,0.15,26.75\n104.25,1200,104.5",
    "pandas index": ",T,g_rho,g_s\n" + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS.split())),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.split()),
    "notes column": "T,g_rho,g_s,note\n" + ROWS.replace("25.25", "25.25,QCD"),
    "fortran": CLEAN.replace("0.001", "1.0D-03").replace("1200", "1.2*^3"),
    "repeated row": CLEAN + "0.15,26.75,25.25\n",
    "MeV in the header": "T (MeV),g_rho,g_s\n" + IN_MEV,
    "MeV after a slash": "T / MeV   g_rho   g_s\n" + IN_MEV.replace(",", " "),
    "MeV in a remark": "# valid above T = 1 MeV; the crossover is at 150 MeV\n" + CLEAN,
    "MeV in the name": "T_MeV,g_rho,g_s\n" + IN_MEV,
    "MeV in a row of units": "T,g_rho,g_s\nMeV,,\n" + IN_MEV,
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.dat"

    def read(text, columns=None):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, WANTED, columns)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_usual_form_reads_the_same(read, form):
    np.testing.assert_allclose(read(FORMS[form]), EXPECTED, rtol=1e-15)


def test_given_columns_name_a_table_without_a_header(read):
    np.testing.assert_array_equal(read(ROWS.replace("\n", ",7\n"), ["T", "g_rho", "g_s", "skip"]), EXPECTED)


def test_given_columns_keep_the_headers_unit(read):
    np.testing.assert_allclose(read("T [MeV],a,b\n" + IN_MEV, list(WANTED)), EXPECTED)


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        (ROWS, None, "never guessed"),
        ("# T in MeV\n# T g_rho g_s\n" + IN_MEV, None, "comment mentions MeV"),
        ("# T g_rho g_s\n# [MeV]\n" + IN_MEV, None, "comment mentions MeV"),
        ("# From a paper, columns: T [MeV], g_rho, g_s, and so on\n" + IN_MEV, WANTED, "comment mentions MeV"),
        ("Temperatures are given in keV\n" + CLEAN, None, "comment mentions keV"),
        ("T,gstar,heff\n" + ROWS, None, "never guessed"),
        (ROWS, ["T", "g_s"], "names 2 columns but the file has 3"),
        (ROWS, ["T", "g_s", "g_rh"], "did you mean 'g_rho'"),
        ("T,g_rho,g_s,heff\n" + ROWS.replace("\n", ",1\n"), None, "2 columns are named as g_s"),
        ("T [furlong],g_rho,g_s\n" + ROWS, None, "unit"),
        ("log10(T),g_rho,g_s\n" + ROWS, list(WANTED), "logarithms"),
        (CLEAN.replace("26.75", "n/a"), None, "line 3"),
        (CLEAN.replace("10.5", "n/a"), None, "line 2"),
        (CLEAN.replace("10.5,10.6", "x,y"), None, "line 2"),
        (CLEAN.replace("0.001", "#DIV/0!"), None, "line 2"),
        (CLEAN.replace("0.15", "#N/A"), None, "line 3"),
        (CLEAN.replace("0.001,10.5", "?,?"), None, "line 2"),
        (CLEAN.replace("0.001", "?").replace(",", " "), None, "line 2"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"), None, "ambiguous"),
        (CLEAN.replace("26.75", "nan"), None, "line 3"),
        (CLEAN.replace("26.75", ""), None, "line 3"),
        (CLEAN.replace(",26.75", ""), None, "line 3"),
        (CLEAN.replace("1200", "1,200"), None, "line 4"),
        (CLEAN.replace(",", ";").replace("1200", "1,200"), None, "ambiguous"),
        (CLEAN + "0.15,20,20\n", None, "lines 3 and 5"),
        (CLEAN.replace("0.001", "-3"), None, "negative"),
        (CLEAN.encode("utf-16"), None, "UTF-8"),
        ("", None, "no rows"),
    ],
)
def test_an_ambiguous_or_broken_table_is_refused_with_its_cause(read, text, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(text, columns)


@given(st.sampled_from(sorted(FORMS)), st.integers(0, 90), st.integers(0, 3), st.text(',;.#"\n\t -e1x\0', max_size=3))
def test_a_damaged_table_is_read_as_finite_numbers_or_refused(read, form, start, length, insert):
    text = FORMS[form]
    try:
        columns = read(text[:start] + insert + text[start + length :])
    except InputError as error:
        assert "table.dat" in str(error)
    else:
        assert np.isfinite(columns).all() and (np.diff(columns[0]) > 0).all()
