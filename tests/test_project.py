"""What users run first: the notebooks, the demo, the manual's examples and an installed copy."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT, run_python

import bayesreg as br

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DEMO = (ROOT / "notebooks/iris.py").read_text()
# By default nbclient discards the outputs that it has not read 4 s after a cell's reply, and only
# logs that. One stall of the test process on a loaded machine is enough.
IOPUB_OPTIONS = {"iopub_timeout": 600, "raise_on_iopub_timeout": True}


def executed(path, folder):
    # Build any missing font cache here. The kernel would announce it in a cell's output.
    import matplotlib.font_manager  # noqa: F401

    (folder / "notebooks").mkdir()
    resources = {"metadata": {"path": folder / "notebooks"}}
    return NotebookClient(nbformat.read(path, 4), resources=resources, **IOPUB_OPTIONS).execute()


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def kinds(notebook):
    return [output.output_type for output in outputs(notebook)]


def tables(notebook):
    return [
        each.data["text/plain"] for each in outputs(notebook) if "text/html" in each.get("data", {})
    ]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sorted({path.stem for path in ROOT.glob("notebooks/*.ipynb")} - {"iris"})
)
def test_a_notebook_runs_without_warnings(name, tmp_path):
    path = ROOT / f"notebooks/{name}.ipynb"
    assert kinds(executed(path, tmp_path)) == kinds(nbformat.read(path, 4))
    assert "stream" not in kinds(nbformat.read(path, 4))


def test_the_iris_notebook_renders_its_committed_tables_from_the_committed_fits(tmp_path):
    path = ROOT / "notebooks/iris.ipynb"
    shutil.copytree(ROOT / "fits", tmp_path / "fits")
    assert tables(executed(path, tmp_path)) == tables(nbformat.read(path, 4))
    assert contents(tmp_path / "fits") == contents(ROOT / "fits")


def test_a_notebook_that_samples_leaves_no_progress_in_its_output(tmp_path, iris_fit):
    path = ROOT / "notebooks/iris.ipynb"
    assert kinds(executed(path, tmp_path)) == kinds(nbformat.read(path, 4))
    assert len(contents(tmp_path / "fits")) == 2


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["nbconvert", "quarto"])
def test_a_second_render_samples_nothing_and_gives_the_same_tables(tool, tmp_path, iris_fit):
    options = [f"--ExecutePreprocessor.{name}={value}" for name, value in IOPUB_OPTIONS.items()]
    command = {
        "nbconvert": [
            sys.executable,
            "-m",
            "nbconvert",
            "--to=html",
            "--execute",
            *options,
            "iris.ipynb",
        ],
        "quarto": ["quarto", "render", "iris.qmd"],
    }[tool]
    if not shutil.which(command[0]):
        pytest.skip("needs Quarto")
    (folder := tmp_path / "notebooks").mkdir()
    shutil.copy(ROOT / "notebooks" / command[-1], folder)

    def rendered(**environment):
        environment = os.environ | {"QUARTO_PYTHON": sys.executable} | environment
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        page = (folder / "iris.html").read_text(encoding="utf-8")
        return re.findall(r"<table.*?</table>", page, re.DOTALL), contents(tmp_path / "fits")

    first = rendered()
    assert len(first[0]) >= 6
    # Sampling would have to put a kernel into this folder.
    assert rendered(BAYESREG_CACHE_DIR=str(tmp_path / "unused")) == first
    assert not list((tmp_path / "unused").rglob("*"))


def test_a_live_notebook_shows_progress_and_then_clears_it(iris_fit):
    from jupyter_client.manager import run_kernel

    messages = []
    code = (
        "import bayesreg as br; fit = br.brm('Sepal.Length ~ 1', br.datasets.iris(), iter=200_000)"
    )
    with run_kernel() as kernel:
        kernel.execute_interactive(code, allow_stdin=True, output_hook=messages.append, timeout=120)
    shown = [each["content"]["data"] for each in messages if "display_data" in each["msg_type"]]
    assert "Sampling [" in shown[0]["text/plain"]
    assert shown[-1] == {}


def test_the_demo_prints_the_analysis_from_the_committed_fits(tmp_path):
    shutil.copytree(ROOT / "fits", tmp_path / "fits")
    done = run_python(DEMO, cwd=tmp_path)
    assert "(Speciesvirginica)-(1.5+Speciessetosa) > 0" in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_a_page_has_working_links_and_examples(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    if examples := re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        run_python("\n".join(examples), cwd=tmp_path)


def test_every_function_of_brms_is_listed_and_only_ours_are_said_to_be_the_same():
    page = (ROOT / "docs/coming-from-brms.md").read_text(encoding="utf-8")
    same, others = page.partition("These have the same name:")[2].split("| These |")
    exported = set((ROOT / "tests/recorded/brms-exports.txt").read_text().split())
    same, others = (set(re.findall(r"`([^`]+)`", text)) for text in (same, others))
    assert exported & set(br.__all__) <= same <= set(br.__all__)
    assert exported <= same | others


@pytest.mark.slow
def test_the_site_builds_with_every_public_name(tmp_path):
    options = ["--fail-on-warning", "--conf-dir", ROOT / "docs", ROOT, tmp_path / "html"]
    subprocess.run([sys.executable, "-m", "sphinx", "--quiet", *options], check=True)
    page = (tmp_path / "html/docs/reference.html").read_text(encoding="utf-8")
    assert set(br.__all__) - set(re.findall(r'id="bayesreg\.(\w+)"', page)) == {
        "prior",
        "get_prior",
        "datasets",
    }


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_analysis_outside_the_checkout(source, tmp_path):
    uv = shutil.which("uv") or ROOT / ".tools/bin/uv"

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(uv, "build", "--python", sys.executable, "--out-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(uv, "venv", "--python", sys.executable, "env")
    run(uv, "pip", "install", "--python", "env", package)
    python = tmp_path / "env" / Path(sys.executable).parent.name / "python"
    printed = run(python, "-c", DEMO + "print(br.__file__)")
    assert "(Speciesvirginica)-(1.5+Speciessetosa) > 0" in printed
    assert Path(printed.splitlines()[-1]).is_relative_to(tmp_path)
    assert len(contents(tmp_path / "fits")) == 2
