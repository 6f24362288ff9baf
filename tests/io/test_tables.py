import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_freezein import InputError
from bayes_freezein.io.tables import read_table

WANTED = ("T", "g_rho", "g_s")
EXPECTED = [[0.001, 0.15, 1200.0], [10.5, 26.75, 104.5], [10.6, 25.25, 104.25]]
ROWS = "0.001,10.5,10.6\n0.15,26.75,25.25\n1200,104.5,104.25\n"
CLEAN = "T,g_rho,g_s\n" + ROWS
WIDE = ROWS.replace("\n", ",7\n")
COUNTED = "".join(f"{number},{row}\n" for number, row in enumerate(ROWS.split(), start=1))
IN_MEV = "1,10.5,10.6\n150,26.75,25.25\n1.2e6,104.5,104.25\n"

FORMS = {
    "clean": CLEAN,
    "spaces": CLEAN.replace(",", "   "),
    "tabs": CLEAN.replace(",", "\t"),
    "aligning tabs": CLEAN.replace(",", "\t\t"),
    "spaces, then tabs": CLEAN.replace(",", " ", 4).replace(",", "\t"),
    "a row that is commented out": CLEAN.replace("g_s\n", "g_s\n# 0.0001,10,10\n"),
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
    "error columns": "T g_rho g_rho error g_s g_s error\n"
    "0.001 10.5 1 10.6 1\n0.15 26.75 1 25.25 1\n1200 104.5 1 104.25 1",
    "more text than numbers": "run code note T g_rho g_s by\n"
    + "".join(f'run_{i} "our code" ok {row} me\n' for i, row in enumerate(ROWS.split())).replace(",", " "),
    "notes between spaces": CLEAN.replace("10.6", "10.6 after neutrino decoupling").replace(",", " "),
    "nothing in a skipped column": "a,T,g_rho,g_s\nn/a,0.001,10.5,10.6\n1,0.15,26.75,25.25\n,1200,104.5,104.25",
    "sparse errors": "T,g_rho,g_s,error\n" + ROWS.replace("\n", ",\n").replace("104.25,", "104.25,0.5"),
    "footnote": CLEAN + "\nSource: our own calculation of 2020\n",
    "mathematica": '(* g *)\ndof = {{"T", "g_rho", "g_s"}, {1.`*^-3, 10.5`20., 10.6}, {0.15,\n 26.75, 25.25},\n'
    " {1.2*10^3, 104.5, 104.25}};\n",
    "mathematica rows": "# T g_rho g_s\n" + "".join(f"{{{row}}}\n" for row in ROWS.split()),
    "names with arguments": "T g_rho(T) g_s(T)\n" + ROWS,
    "MeV in a row of units": "T,g_rho,g_s\nMeV,,\n" + IN_MEV,
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.dat"

    def read(text, columns=None, wanted=WANTED):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, wanted, columns)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_usual_form_reads_the_same(read, form):
    np.testing.assert_allclose(read(FORMS[form]), EXPECTED, rtol=1e-15)


def test_given_columns_name_a_table_without_a_header(read):
    np.testing.assert_array_equal(read(WIDE, ["T", "g_rho", "g_s", "skip"]), EXPECTED)


@pytest.mark.parametrize("title", ["T [MeV]", "x [MeV]", "x_MeV"])
def test_given_columns_keep_the_headers_unit(read, title):
    np.testing.assert_allclose(read(f"{title},a,b\n{IN_MEV}", list(WANTED)), EXPECTED)


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        (ROWS, None, "never guessed"),
        ("T,gstar,heff\n" + ROWS, None, "never guessed"),
        (ROWS, ["T", "g_s"], "names 2 columns but the file has 3"),
        (ROWS, ["T", "g_s", "g_rh"], "did you mean 'g_rho'"),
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
        (CLEAN.replace("0.001", ",?"), None, "line 2"),
        (CLEAN.replace(",", " ", 4), None, "line 2"),
        ("T,g_rho,g_s\n500,104,103\n1,200,105,104\n2,400,106,105\n", None, "line 2"),
        (CLEAN.replace(",", " ").replace("26.75 ", ""), None, "line 3"),
        (CLEAN.replace("1200,104.5,104.25", "1200"), None, "line 4"),
        (CLEAN.replace("1200,104.5,104.25", "overflow,error,104.25"), None, "line 4"),
        ("run T g_rho g_s\nrun_1 0.001 10.5\nrun_2 0.15 26.75 25.25\nrun_3 1200 104.5 104.25", None, "line 2"),
        ("run T g_rho g_s\nfirst 0.001 10.5 10.6\nsecond 0.15 26.75 25.25\nthird failed 104.5", None, "line 4"),
        (CLEAN + "T,g_s,g_rho\n2000,105,106\n", None, "line 5"),
        (CLEAN.replace("0.15", "0.5-100"), None, "line 3"),
        (CLEAN.replace("0.15", "1e999"), None, "line 3"),
        ("{{0.001, 10.5, 10.6}, {0.15, 26.75, 25.25},\n{1200, 104.5", WANTED, "line 2"),
    ],
)
def test_an_ambiguous_or_broken_table_is_refused_with_its_cause(read, text, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(text, columns)


def test_decimal_commas_around_a_column_of_text_do_not_separate(read):
    table = read("1,5;a;2,5\n3,5;b;4,5", ["T", "skip", "rate"], ("T", "rate"))
    np.testing.assert_array_equal(table, [[1.5, 3.5], [2.5, 4.5]])


def test_an_error_about_names_shows_no_order_to_copy(read):
    with pytest.raises(InputError, match="never guessed") as refusal:
        read(ROWS)
    assert "[" not in str(refusal.value)


# A table and its names, the remedy that its refusal gives, and the table and names once that is followed.
REMEDIES = [
    (ROWS, None, "list them in columns in the file's order", ROWS, WANTED),
    (WIDE, WANTED, 'give each a name, with "skip"', WIDE, [*WANTED, "skip"]),
    (WIDE, [*WANTED, "g_s"], 'call all but one "skip"', WIDE, [*WANTED, "skip"]),
    ("T,g_rho,g_s,heff\n" + WIDE, None, 'call all but one "skip"', "T,g_rho,g_s,heff\n" + WIDE, [*WANTED, "skip"]),
    (ROWS, ["skip", "g_rho", "g_s"], "does not name T; put each name in the place", ROWS, WANTED),
    (CLEAN, ["T", "g_s", "g_rho"], "correct the one that is wrong", CLEAN, WANTED),
    ("T,g_s,g\n" + ROWS, WANTED, "correct the one that is wrong", "T,g_rho,g\n" + ROWS, WANTED),
    (
        "T,g_rho,g_s,g_s (err.)\n" + WIDE,
        ["T", "g_rho", "skip", "g_s"],
        "correct the one that is wrong",
        "T,g_rho,g_s,g_s (err.)\n" + WIDE,
        [*WANTED, "skip"],
    ),
    ("T,g_rho,g_s\n" + COUNTED, None, "add one in front", "row,T,g_rho,g_s\n" + COUNTED, None),
    ("2020,results\n" + CLEAN, None, "line 1.*start.* with #", "#2020,results\n" + CLEAN, None),
    (CLEAN + "5,?,?\n", None, "line 5.*start.* with #", CLEAN + "#5,?,?\n", None),
    (
        CLEAN.replace(",", " ").replace("10.6", "1.06 x 10^1"),
        None,
        "line 2.*write it as in 1.5e-3",
        CLEAN.replace(",", " ").replace("10.6", "1.06e1"),
        None,
    ),
    (CLEAN.replace(",", ":"), None, "separate the columns by spaces or commas", CLEAN, None),
    (CLEAN.replace(",", ";").replace("1200", "1,200"), None, "no thousands separator", CLEAN.replace(",", ";"), None),
    (CLEAN + "0.15,20,20\n", None, "lines 3 and 5.*keep one of them", CLEAN, None),
    (CLEAN.replace("0.001", "-3"), None, "give T, not its logarithm", CLEAN, None),
    (CLEAN.replace("T", "logT"), WANTED, 'rename it "T"', CLEAN, WANTED),
    (CLEAN.replace("g_s", "g_s x 100"), WANTED, 'convert it to g_s itself, and rename it "g_s"', CLEAN, WANTED),
]


@pytest.mark.parametrize(("text", "columns", "remedy", "mended_text", "mended_columns"), REMEDIES)
def test_a_remedy_works_when_followed(read, text, columns, remedy, mended_text, mended_columns):
    with pytest.raises(InputError, match=remedy):
        read(text, columns)
    np.testing.assert_array_equal(read(mended_text, mended_columns), EXPECTED)


@pytest.mark.parametrize(("header", "columns"), [("", ["T", "g_rho"]), ("T g_*\n", None), ("T heff\n", ["T", "g_s"])])
def test_one_column_can_serve_as_both_g(read, header, columns):
    text = header + "1 10\n2 20\n"
    with pytest.raises(InputError, match=r'is missing.*name the one column "g_rho=g_s"'):
        read(text, columns)
    np.testing.assert_array_equal(read(text, ["T", "g_rho=g_s"]), [[1, 2], [10, 20], [10, 20]])


@pytest.mark.parametrize("columns", [None, ["sqrt_s", "sigma"]])
@pytest.mark.parametrize(
    ("header", "wrong"),
    [
        ("s sigma", "s"),
        ("s [GeV^2] sigma", "s [GeV^2]"),
        ("p_cm [GeV] sigma", "p_cm [GeV]"),
        ("E_beam sigma", "E_beam"),
        ("sqrt_s sigma*v", "sigma*v"),
        ("sqrt_s <σv>", "<σv>"),
    ],
)
def test_a_column_of_another_quantity_is_refused_whatever_it_is_called(read, header, wrong, columns):
    rows = "\n2 7\n3 5\n"
    with pytest.raises(InputError, match=f"{re.escape(repr(wrong))} in line 1 is not") as refusal:
        read(f"# {header}{rows}", columns, ("sqrt_s", "sigma"))
    renamed = header.replace(wrong, re.search('rename it "(.*)"', str(refusal.value))[1], 1)
    np.testing.assert_array_equal(read(f"# {renamed}{rows}", columns, ("sqrt_s", "sigma")), [[2, 3], [7, 5]])


WRITERS = [
    repr,
    lambda value: f"{value:.17E}".replace("E", "D"),
    lambda value: re.sub(r"E(?=.\d{3})", "", f"{value:.17E}"),
    lambda value: f"{value:.17e}".replace("e", "`*^"),
]


@given(
    st.lists(st.tuples(*[st.floats(1e-300, 1e300)] * 3), min_size=2, max_size=5, unique_by=lambda row: row[0]),
    st.permutations(range(5)),
    st.sampled_from(WRITERS),
    st.sampled_from([" ", "\t", ",", ";", " | "]),
)
def test_what_is_written_is_read_back(read, rows, order, write, delimiter):
    lines = [[*WANTED, "run", "error"], *([*map(write, row), "run_1", "0.5"] for row in rows)]
    text = "\n".join(delimiter.join(line[index] for index in order) for line in lines)
    np.testing.assert_array_equal(np.transpose(read(text)), sorted(rows))


@given(st.sampled_from(sorted(FORMS)), st.integers(0, 90), st.integers(0, 3), st.text(',;.#"\n\t -e1x\0', max_size=3))
def test_a_damaged_table_is_read_as_finite_numbers_or_refused(read, form, start, length, insert):
    text = FORMS[form]
    try:
        columns = read(text[:start] + insert + text[start + length :])
    except InputError as error:
        assert "table.dat" in str(error)
    else:
        assert np.isfinite(columns).all() and (np.diff(columns[0]) > 0).all()
