# Records brms's default priors, log_lik and predictions at fixed parameter values into families.json.
# Run from this folder: Rscript record_families.R. Nothing is sampled: the values are planted as draws.
suppressMessages({library(brms); library(jsonlite); library(rstan)})
source("plant.R")
set.seed(2)
n <- 12
data <- data.frame(
  x = round(rnorm(n), 2), z = round(runif(n, 0.5, 2), 2), real = round(rnorm(n, 1, 2), 2),
  pos = round(rlnorm(n, 1, 2), 2) + 0.4, share = round(runif(n, 0.05, 0.95), 2), angle = round(runif(n, -3, 3), 2),
  count = c(0, 0, 1, 2, 3, 5, 8, 1, 4, 0, 7, 2), size = 9 + 1:n, yes = rep(c("no", "yes", "yes"), 4),
  rank = rep(1:4, 3), kind = rep(c("u", "v w", "x_y"), each = 4), g = rep(c("a b", "c", "d"), 4), h = rep(1:2, each = 6),
  censored = rep(c("none", "right", "left", "interval"), 3), ended = rep(0:1, 6)
)
data <- transform(data, pos0 = replace(pos, c(1, 7), 0), share0 = replace(share, c(1, 7), 0),
                  share01 = replace(share, c(1, 5, 7), c(0, 1, 0)))
for (y in c("real", "pos", "pos0", "count", "share", "share0")) {
  step <- if (grepl("share", y)) 0.02 else 1
  data[paste0(c("upper_", "top_"), y)] <- list(data[[y]] + step, data[[y]] + 2 * step)
  data[[paste0("bottom_", y)]] <- if (y == "real") data$real - 1 else pmin(data[[y]] / 2, 1.2)
}

responses <- c(
  gaussian = "real", student = "real", skew_normal = "real", exgaussian = "real", asym_laplace = "real",
  von_mises = "angle", lognormal = "pos", shifted_lognormal = "pos", gamma = "pos", exponential = "pos",
  weibull = "pos", inverse.gaussian = "pos", beta = "share", bernoulli = "yes", binomial = "count",
  beta_binomial = "count", poisson = "count", negbinomial = "count", geometric = "count",
  zero_inflated_poisson = "count", zero_inflated_negbinomial = "count", zero_inflated_binomial = "count",
  zero_inflated_beta = "share0", zero_one_inflated_beta = "share01", hurdle_poisson = "count",
  hurdle_negbinomial = "count", hurdle_gamma = "pos0", hurdle_lognormal = "pos0", cumulative = "rank",
  sratio = "rank", cratio = "rank", acat = "rank", categorical = "kind"
)
scalars <- c(sigma = 1.3, nu = 4.5, alpha = -2, beta = 0.8, quantile = 0.3, kappa = 2.5, ndt = 0.2, shape = 1.7,
             phi = 6, zi = 0.2, hu = 0.3, zoi = 0.25, coi = 0.6)
intercepts <- c(identity = 0.6, log = -0.6, inverse = 1.5, `1/mu^2` = 0.8)

invented <- function(fit, link) {
  table <- as.data.frame(prior_summary(fit))
  small <- function(size = 1) round(runif(size, -0.12, 0.12), 3)
  values <- c()
  for (i in seq_len(nrow(table))) with(table[i, ], {
    prefix <- if (nzchar(dpar)) paste0(dpar, "_") else ""
    has_thresholds <- any(table$class == "Intercept" & table$coef != "")
    if (class == "b" && nzchar(coef)) values[paste0("b_", prefix, coef)] <<- small()
    if (class == "Intercept" && nzchar(coef)) values[paste0("b_Intercept[", coef, "]")] <<- as.integer(coef) - 2.2
    if (class == "Intercept" && !nzchar(coef) && (nzchar(dpar) || !has_thresholds)) {
      start <- if (dpar == "ndt") -2 else if (!nzchar(dpar) && link %in% names(intercepts)) intercepts[[link]] else 0.7
      values[paste0("b_", prefix, "Intercept")] <<- start + small()
    }
    if (class %in% names(scalars)) values[class] <<- scalars[[class]]
    if (class == "sd" && nzchar(coef)) {
      levels <- gsub(" ", ".", attr(fit$ranef, "levels")[[group]])
      values[paste0("sd_", group, "__", prefix, coef)] <<- 0.5
      values[paste0("r_", group, if (nzchar(dpar)) "__", dpar, "[", levels, ",", coef, "]")] <<- 3 * small(length(levels))
    }
  })
  # brms reads draws by position, so they go in its own order.
  effects <- with(fit$ranef, paste0("r_", group, ifelse(nzchar(dpar), "__", ""), dpar, "[", coef))
  place <- match(sub("\\[.*,", "[", sub("]$", "", names(values))), effects, nomatch = 0)
  values[order(place, !grepl("^b_.*Intercept", names(values)), grepl("^b_sigma", names(values)))]
}
first <- function(x) if (length(dim(x)) == 3) x[1, , ] else x[1, ]
attempt <- function(x) tryCatch(if (!anyNA(x)) first(x), error = function(e) NULL)

cases <- list()
case <- function(family, formula, parts = character(), link = NULL, fixed = list(), options = list(), refcat = NULL) {
  chosen <- do.call(brmsfamily, c(list(family, link = link), refcat = refcat))
  model <- do.call(bf, c(lapply(c(formula, parts), as.formula), fixed, options))
  fit <- brm(model, data, chosen, empty = TRUE)
  values <- invented(fit, chosen$link)
  fit <- plant(fit, list(rbind(values, values)))
  priors <- as.data.frame(default_prior(model, data, chosen))[c("prior", "class", "coef", "group", "dpar", "lb", "ub")]
  out <- list(family = family, link = chosen$link, refcat = refcat, formula = formula, parts = I(parts),
              options = c(fixed, options), values = as.list(values), priors = I(do.call(paste, c(priors, sep = "|"))),
              log_lik = attempt(log_lik(fit)), epred = attempt(posterior_epred(fit)), linpred = attempt(posterior_linpred(fit)))
  # brms's mean of a truncated count is not that of its own distribution.
  if (grepl("^count.*trunc", formula)) out$epred <- NULL
  if (nrow(fit$ranef)) {
    out$without_groups <- attempt(posterior_linpred(fit, re_formula = NA))
    out$coef <- lapply(coef(fit, summary = FALSE), function(x) sapply(dimnames(x)[[3]], function(name) unname(x[1, , name]), simplify = FALSE))
  }
  cases[[length(cases) + 1]] <<- Filter(Negate(is.null), out)
}

for (family in names(responses)) {
  info <- brmsfamily(family)
  y <- responses[[family]]
  left <- function(...) paste(y, "|", paste(c(if ("trials" %in% info$ad) "trials(size)", ...), collapse = " + "), "~ x")
  plain <- sub("\\|  ~", "~", left())
  listed <- tryCatch(brmsfamily(family, "none"), error = function(e) sub(".*are: ", "", conditionMessage(e)))
  for (link in setdiff(strsplit(gsub("'", "", listed), ", ")[[1]], "probit_approx")) case(family, plain, link = link)
  if (length(others <- setdiff(info$dpars, "mu"))) case(family, plain, paste(others, "~ z"))
  case(family, left("weights(z)"))
  if ("cens" %in% info$ad && family != "von_mises") {
    case(family, left(sprintf("cens(censored, upper_%s)", y)))
    case(family, left(sprintf("trunc(ub = top_%s)", y)))
    case(family, left("cens(ended)", "weights(z, scale = TRUE)"))
    # Where lb itself can occur, brms fits it as included but its log_lik leaves it out.
    if (!y %in% c("count", "pos0", "share0")) {
      case(family, left(sprintf("trunc(lb = bottom_%s, ub = top_%s)", y, y)))
      case(family, left(sprintf("trunc(lb = bottom_%s)", y), "cens(ended)"))
    }
  }
  if ("se" %in% info$ad) for (se in c("se(z)", "se(z, sigma = TRUE)")) case(family, left(se))
  if ("rate" %in% info$ad) for (more in list(NULL, "cens(ended)")) case(family, left("rate(z)", more))
}
case("gaussian", "real | se(z, sigma = TRUE) + cens(ended) ~ x", "sigma ~ x")
case("poisson", "count ~ x + offset(log(z))")
case("gaussian", "real ~ offset(z) + offset(x)", "sigma ~ offset(x)")
case("student", "real ~ x", fixed = list(nu = 3, sigma = 2))
case("student", "real ~ x", "sigma + nu ~ z")
case("gaussian", "real ~ x", "sigma ~ x", options = list(center = FALSE))
case("gaussian", "real ~ 0 + kind + (0 + kind | g)", "sigma ~ 0 + kind", options = list(cmc = FALSE))
case("gaussian", "real ~ x + (x | p | g) + (0 + z | g) + (1 | g:h)", "sigma ~ z + (1 | p | g)")
case("poisson", "count ~ x + (x + kind || h / g)")
case("bernoulli", "yes ~ (1 | g + h)")
for (family in c("cumulative", "sratio", "cratio", "acat")) case(family, "rank ~ x + z + (x | g)")
case("cumulative", "rank ~ x", options = list(center = FALSE))
case("categorical", "kind ~ x + (1 | p | g)", refcat = "v w")
case("categorical", "kind | weights(z) ~ x", "muxy ~ z")

write_json(list(source = paste("brms", packageVersion("brms")), data = data, cases = cases), "families.json",
           auto_unbox = TRUE, digits = I(13), dataframe = "columns", na = "string")
