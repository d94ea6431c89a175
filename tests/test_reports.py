"""Tables in each format, and the HTML report."""

import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from support import simulated
from workflow import ODD, RECORDED, odd_fit, recorded_fit

import bayesreg as br
from bayesreg.reports.notation import model_notation

RESULTS = {
    "fit": lambda fit: fit,
    "summary": br.summary,
    "priors": br.prior_summary,
    "fixef": br.fixef,
    "ranef": br.ranef,
    "VarCorr": br.VarCorr,
    "one group": lambda fit: fit.coef()[f"g {ODD}"],
    "vcov": br.vcov,
    "rhat": br.rhat,
    "hdi": br.hdi,
    "draws": br.summarise_draws,
    "hypothesis": lambda fit: fit.hypothesis({ODD: "Intercept > 0"}),
    "comparison": lambda fit: br.loo({ODD: fit, "same": fit}),
    "loo_compare": lambda fit: br.loo_compare({ODD: fit, "same": fit}),
    "effects": br.conditional_effects,
    "means": lambda fit: fit.emmeans(f"f {ODD}"),
    "slopes": br.avg_slopes,
}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(source)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts += [data.strip()] * bool(data.strip())


def from_markdown(source):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source))


def test_the_three_formats():
    table = pd.DataFrame({"a_b": [1.234, -20.0], "n": [1, 2], "note": ["x|y", None]}, ["p", "q"])
    assert br.kable(table, digits=1, caption="5% *of* it") == (
        "Table: 5% \\*of\\* it\n\n"
        "|     |   a_b |   n | note |\n"
        "| :-- | ----: | --: | :--- |\n"
        "| p   |   1.2 |   1 | x\\|y |\n"
        "| q   | -20.0 |   2 | NA   |"
    )
    assert br.kable(table, "latex", {"a_b": 2}, row_names=False).splitlines()[:5] == [
        r"\begin{tabular}{rrl}",
        r"\hline",
        r"a\_b & n & note \\",
        r"\hline",
        r"1.23 & 1 & x\textbar{}y \\",
    ]
    assert Page(br.kable(table, "html", col_names=["A", "B", "C"])).texts[:5] == [
        "A",
        "B",
        "C",
        "p",
        "1.234",
    ]


def test_a_tiny_evidence_ratio_does_not_print_as_zero(iris_fit):
    assert re.search(
        r"\d\.\d+e-\d\d",
        br.kable(iris_fit.hypothesis("Speciesvirginica = Speciessetosa"), digits=2),
    )


@given(st.text("ab1 _*`\\|<>&[]()!#$~-.:/;\"'", min_size=1).filter(lambda x: x == x.strip()))
def test_any_text_comes_back_from_markdown_and_html(text):
    table = pd.DataFrame({text: [text]})
    assert from_markdown(br.kable(table)).texts == Page(br.kable(table, "html")).texts == [text] * 2


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_keeps_names_as_text(name):
    result = RESULTS[name](odd_fit())
    page = Page(br.kable(result, "html"))
    assert any("<b>" in text for text in page.texts)
    assert from_markdown(br.kable(result).removeprefix("Table: ")).texts == page.texts
    assert "<b>" not in br.kable(result, "latex")
    if hasattr(result, "_repr_html_"):
        assert "b" not in Page(shown := result._repr_html_()).tags
        assert "mathjax_ignore" in shown


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX"
)
def test_latex_typesets_names_literally(tmp_path):
    names = [ODD, "[1] 50% & #2", "*a* ~b^ \\c{d} | e--f"]
    table = br.kable(pd.DataFrame({"x": 1.0}, names), "latex", caption=ODD)
    opening = r"\documentclass{article}\usepackage[T1]{fontenc}\usepackage{lmodern}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{opening}\n{table}\n\\end{{document}}")
    for command in (["pdflatex", "-halt-on-error", "t.tex"], ["pdftotext", "-layout", "t.pdf"]):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    text = (tmp_path / "t.txt").read_text()
    assert [text.count(name) for name in names] == [2, 1, 1]


def test_a_report_is_whole_literal_and_the_same_each_time(tmp_path):
    fit = odd_fit().add_criterion(["loo", "bayes_R2"])
    path = fit.report(tmp_path / "new/report", {ODD: "Intercept > 0"})
    first = path.read_text(encoding="utf-8")
    page = Page(first)
    assert not page.tags & {"b", "script", "link"}
    assert len(page.links) == 5
    assert all(link.startswith("data:image/png") for link in page.links)
    assert {
        "Model",
        "Priors",
        "Estimates",
        "Diagnostics",
        "Predictive checks",
        "Hypotheses",
        "Criteria",
        "seed",
        "pymc",
        ODD,
    } <= set(page.texts)
    assert "Sampling showed no problem" in first
    assert fit.report(path, {ODD: "Intercept > 0"}).read_text(encoding="utf-8") == first
    assert not plt.get_fignums()


def test_a_report_says_what_went_wrong_and_spares_other_files(tmp_path):
    with pytest.warns(br.ConvergenceWarning):
        fit = br.brm("y ~ x", simulated(), iter=30, seed=1)
    text = fit.report(tmp_path / "short").read_text(encoding="utf-8")
    assert "may not represent the posterior" in text
    assert "Refit with iter=60" in text
    (tmp_path / "mine.html").write_text("<p>mine</p>")
    with pytest.raises(br.ArgumentError, match="left as it is"):
        fit.report(tmp_path / "mine")
    assert (tmp_path / "mine.html").read_text() == "<p>mine</p>"


@pytest.mark.parametrize("name", RECORDED["fits"])
def test_the_notation_is_well_formed_and_has_every_coefficient(name):
    fit = recorded_fit(name)
    words = set(ElementTree.fromstring(f"<div>{model_notation(fit.model)}</div>").itertext())
    assert {term for term in fit.fixef().index if "[" not in term} <= words


def test_the_notation_of_a_count_model():
    lines = ElementTree.fromstring(f"<div>{model_notation(recorded_fit('poisson').model)}</div>")[0]
    cells = ["".join(cell.itertext()) for cell in lines]
    assert cells[:9:3] == ["counti", "log(μi)", "rg[j]"]
    assert cells[2] == "poisson(μi)"
    assert cells[5].endswith("+bfc[f = c]i +bx:zxizi +log(expo)i +rg[i],Intercept")
    assert cells[8] == "normal(0,sdg,Intercept)"
