"""The manual as a site. `make site` builds it from the project's root."""

import inspect

import bayesreg

project = html_title = "bayesreg"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "notebooks/*.ipynb"]
html_theme, html_show_copyright = "furo", False
html_static_path, html_css_files = ["static"], ["tables.css"]
default_role = "literal"
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
nb_execution_mode = "off"
autodoc_typehints = "none"
# scikit-learn adds these, with links into its own manual.
autodoc_default_options = {"exclude-members": "set_predict_request, set_score_request"}
autodoc_inherit_docstrings = napoleon_use_param = False

# By the start of the module that defines a name.
_SECTIONS = {
    "Fitting": ("interface", "multiple", "formula", "priors", "specification", "datasets"),
    "Results": ("results",),
    "Effects": ("effects",),
    "Hypotheses and evidence": ("evidence",),
    "Comparing models": ("comparison", "batches"),
    "Plots and reports": ("plots", "reports"),
    "Other libraries": ("exports", "estimators"),
    "Bayes' rule without MCMC": ("exact",),
    "Families": ("families",),
    "Errors and warnings": ("errors",),
}


def _entry(name, thing):
    if inspect.ismodule(thing):
        return f".. automodule:: bayesreg.{name}\n   :members:"
    if not inspect.isclass(thing):
        return f".. autofunction:: bayesreg.{name}"
    members = "formula, family, prior, criteria, data, seed, idata" * (name == "Fit")
    # Users only ever construct the estimators.
    signature = "" if name.startswith("Bayesian") else "()"
    return f".. autoclass:: bayesreg.{name}{signature}\n   :members: {members}"


def _add_entries(app, page, source):
    if page != "docs/reference":
        return
    names = sorted(
        set(bayesreg.__all__) - {"prior", "get_prior"}, key=lambda x: (x[0].isupper(), x.lower())
    )
    things = {name: getattr(bayesreg, name) for name in names}
    for title, modules in _SECTIONS.items():
        entries = [
            _entry(name, thing)
            for name, thing in things.items()
            if inspect.getmodule(thing).__name__.split(".")[1] in modules
        ]
        source[0] += f"\n## {title}\n\n```{{eval-rst}}\n" + "\n\n".join(entries) + "\n```\n"


def setup(app):
    app.connect("source-read", _add_entries)
