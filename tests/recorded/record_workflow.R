# Records what brms, loo, emmeans and marginaleffects make of planted draws into workflow.json.
# Run from this folder: Rscript record_workflow.R. A variable's draws are its centre plus a column of noise.
suppressMessages({library(brms); library(emmeans); library(jsonlite); library(marginaleffects); library(rstan)})
source("plant.R")
set.seed(3)
n <- 36
data <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 0.5, 2), 2), f = sample(c("a", "b", "c"), n, TRUE, 1:3),
  h = sample(c("p", "q"), n, TRUE), l = rep(c(TRUE, FALSE, FALSE), 12), k = rep(c(8, 4, 6), 12), g = rep(letters[1:4], 9),
  size = 8 + 1:n %% 5, expo = round(runif(n, 1, 3), 1), rank = sample(4, n, TRUE), kind = sample(c("u", "v", "w"), n, TRUE),
  ended = rbinom(n, 1, 0.3), o = ordered(sample(c("low", "mid", "top"), n, TRUE))
)
data <- transform(data, y = round(replace(rnorm(n, 0.5 + x / 2), 7, 7), 2), count = pmin(rpois(n, 2 * expo), 8),
                  yes = rbinom(n, 1, plogis(x)), pos = round(rlnorm(n), 2) + 0.1)
noise <- round(sapply(1:16, function(j) c(arima.sim(list(ar = 0.4), 600))), 2)

fit_of <- function(formulas, family, centres = c()) {
  fit <- brm(do.call(bf, lapply(formulas, as.formula)), data, family, empty = TRUE)
  table <- as.data.frame(prior_summary(fit))
  names <- with(table, c(
    if (any(class == "Intercept" & coef != "")) paste0("b_Intercept[", coef, "]")[class == "Intercept" & coef != ""]
    else sub("__", "_", paste0("b_", dpar, "_Intercept"))[class == "Intercept"],
    sub("__", "_", paste0("b_", dpar, "_", coef))[class == "b" & coef != ""], class[class %in% c("sigma", "shape")],
    paste0("sd_g__", coef)[class == "sd" & coef != ""],
    unlist(lapply(coef[class == "sd" & coef != ""], function(name) paste0("r_g[", letters[1:4], ",", name, "]")))
  ))
  values <- setNames(ifelse(grepl("^(sigma|shape|sd_)", names), 1.3, round(runif(length(names), -0.1, 0.4), 2)), names)
  values[names(centres)] <- centres
  draws <- sweep(0.15 * noise[, seq_along(values)], 2, values, "+")
  colnames(draws) <- names
  structure(plant(fit, list(draws[1:300, ], draws[301:600, ])), recorded = list(formulas = I(formulas), family = family, centres = as.list(values)))
}
fits <- list(
  gaussian = fit_of("y ~ x * f + z + l", "gaussian"),
  plain = fit_of("y ~ x", "gaussian"),
  distributional = fit_of(c("y ~ f * h + log(z)", "sigma ~ x"), "gaussian"),
  poisson = fit_of("count ~ x * z + f + offset(log(expo)) + (1 | g)", "poisson"),
  binomial = fit_of("count | trials(size) ~ h + poly(x, 2)", "binomial"),
  coded = fit_of("y ~ factor(k) + scale(x)", "gaussian"),
  bernoulli = fit_of("yes ~ f * h + x + (0 + z | g)", "bernoulli"),
  three_way = fit_of("y | weights(z) ~ h * x * l + o", "gaussian"),
  censored = fit_of("pos | cens(ended) ~ h + I(x * z)", "lognormal"),
  rate = fit_of("count | rate(expo) ~ h", "negbinomial"),
  ordinal = fit_of("rank ~ x + f", "cumulative", c(`b_Intercept[1]` = -1.5, `b_Intercept[2]` = 0, `b_Intercept[3]` = 1.5)),
  nominal = fit_of("kind ~ x", "categorical")
)

plain <- function(x) as.data.frame(unclass(x), check.names = FALSE)
attempt <- function(code) tryCatch(suppressWarnings(suppressMessages(code)), error = function(e) conditionMessage(e))
criteria <- function(fit) {
  found <- suppressWarnings(list(loo = loo(fit), waic = waic(fit)))
  c(attr(fit, "recorded"), list(
    loo = found$loo$estimates, loo_pointwise = plain(found$loo$pointwise), diagnostics = found$loo$diagnostics,
    waic = found$waic$estimates, bayes_R2 = attempt(c(bayes_R2(fit))), loo_R2 = attempt(c(loo_R2(fit)))
  ))
}
effects <- function(name, ...) {
  found <- suppressWarnings(suppressMessages(conditional_effects(fits[[name]], resolution = 3, ...)))
  list(fit = name, options = list(...), tables = lapply(found, function(x) as.data.frame(lapply(x, function(column) {
    if (is.factor(column)) as.character(column) else unclass(column)
  }), check.names = FALSE)), points = lapply(found, function(x) nrow(attr(x, "points"))))
}
means <- function(name, specs, ...) {
  found <- suppressMessages(emmeans(fits[[name]], as.formula(specs), ...))
  table <- function(x) plain(as.data.frame(summary(x)))
  list(fit = name, specs = specs, options = list(...), means = table(found), pairs = table(pairs(found)),
       controls = table(contrast(found, "trt.vs.ctrl")), consecutive = table(contrast(found, "consec")), deviations = table(contrast(found, "eff")))
}
averages <- function(call, name, ...) {
  found <- suppressWarnings(match.fun(call)(fits[[name]], ...))
  list(call = call, fit = name, options = list(...), table = as.data.frame(lapply(found, function(x) if (is.factor(x)) as.character(x) else x)))
}
compared <- suppressWarnings(with(fits, list(
  table = cbind(model = rownames(table <- loo_compare(loo(gaussian), loo(plain), loo(distributional))), as.data.frame(unclass(table))),
  weights = sapply(c("loo", "waic", "stacking", "pseudobma"), simplify = FALSE, function(kind) unname(model_weights(gaussian, plain, distributional, weights = kind)))
)))

write_json(list(
  source = paste("brms", packageVersion("brms"), "loo", packageVersion("loo"), "emmeans", packageVersion("emmeans")),
  data = data, noise = noise, fits = lapply(fits, criteria), compared = compared,
  effects = c(lapply(setdiff(names(fits), c("plain", "coded", "nominal")), effects), list(
    effects("ordinal", categorical = TRUE), effects("nominal", categorical = TRUE), effects("distributional", dpar = "sigma"),
    effects("gaussian", effects = c("f:x", "z:l"), conditions = data.frame(z = c(1, 2), l = c(TRUE, FALSE)), prob = 0.8, robust = FALSE),
    effects("poisson", effects = "x:z", int_conditions = list(z = c(2, 1)), method = "posterior_linpred"),
    effects("poisson", effects = "x:g", re_formula = NULL), effects("binomial", effects = "x", conditions = data.frame(size = 10))
  )),
  averages = list(
    averages("avg_predictions", "bernoulli"), averages("avg_predictions", "poisson", by = c("f", "g")), averages("avg_predictions", "ordinal"),
    averages("avg_comparisons", "gaussian"), averages("avg_comparisons", "bernoulli", variables = "x", by = "h"),
    averages("avg_comparisons", "bernoulli", variables = list(f = "pairwise", x = "sd")), averages("avg_comparisons", "ordinal", variables = "x"),
    averages("avg_comparisons", "poisson", variables = list(x = 2, z = c(1, 2)), comparison = "ratio"),
    averages("avg_comparisons", "bernoulli", variables = "h", comparison = "lnor", conf_level = 0.8),
    averages("avg_slopes", "poisson", variables = c("x", "f")), averages("avg_slopes", "binomial", variables = "x"),
    averages("avg_slopes", "distributional", variables = "x", dpar = "sigma")
  ),
  means = list(
    means("gaussian", "~ f"), means("gaussian", "~ f | l", at = list(x = c(0, 2))), means("gaussian", "~ f | x", at = list(x = c(0, 2))),
    means("distributional", "~ f | h"), means("distributional", "~ h * f"), means("distributional", "~ h", weights = "proportional"),
    means("distributional", "~ h", weights = "cells"), means("distributional", "~ x", dpar = "sigma", at = list(x = c(0, 1))),
    means("poisson", "~ f"), means("poisson", "~ f", type = "response"), means("poisson", "~ f", epred = TRUE),
    means("bernoulli", "~ h", type = "response"), means("bernoulli", "~ h", epred = TRUE), means("coded", "~ k"),
    means("binomial", "~ h", type = "response"), means("rate", "~ h", type = "response"), means("ordinal", "~ f"), means("three_way", "~ o", level = 0.8)
  )
), "workflow.json", auto_unbox = TRUE, digits = I(11), dataframe = "columns", na = "null", null = "null", rownames = FALSE)
