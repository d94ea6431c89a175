"""The analysis of iris.ipynb as a script. `make demo` runs it."""

import bayesreg as br

iris = br.datasets.iris()
formula = "Sepal.Length ~ 0 + Species"
options = {"sample_prior": True, "seed": 1}

default = br.brm(formula, iris, **options, file="fits/iris-default-priors")
print("Default priors", br.prior_summary(default), br.fixef(default).round(4), sep="\n\n")

priors = [
    br.set_prior("normal(5.8433333, 0.8280661)", coef=list(br.fixef(default).index)),
    br.set_prior("student_t(3, 0, 2.5)", class_="sigma", lb=0),
]
informed = br.brm(formula, iris, prior=priors, **options, file="fits/iris-new-priors")
print("\nNew priors", br.prior_summary(informed), br.fixef(informed).round(4), informed, sep="\n\n")

claims = ["Speciesvirginica > Speciessetosa", "Speciesvirginica > 1.5 + Speciessetosa"]
print("", br.hypothesis(informed, claims), sep="\n")
