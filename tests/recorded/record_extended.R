# Records brms's answers for non-linear, smooth, multivariate and other models, in extended/.
# Usage, from this folder: Rscript record_extended.R [case ...]. Recorded cases are kept.
suppressMessages({library(brms); library(jsonlite); library(posterior)})

set.seed(8)
n <- 72
d <- data.frame(x = round(runif(n, 0.2, 4), 2), z = rnorm(n), f = rep(c("a", "b"), each = n / 2),
                g = rep(sprintf("g%02d", 1:12), each = 6), t = rep(c(3, 1, 2, 6, 5, 4), 12),
                m = sample(0:3, n, TRUE), w = runif(n, 0.2, 1), sdz = runif(n, 0.2, 0.6))
d$h <- sample(d$g)
u <- rnorm(12)[factor(d$g)]
e <- rnorm(n)
d <- within(d, {
  y <- 1 + 0.6 * z + c(0, 0.2, 1, 1.2)[m + 1] + u + 0.5 * e
  y2 <- -z + 0.4 * x + 0.7 * u + 0.3 * e + 0.4 * rnorm(n)
  y3 <- 0.5 * e + rt(n, 6)
  decay <- (3 + 0.4 * u) * exp(-0.6 * x) + 0.15 * rnorm(n)
  wave <- sin(2 * x) * ifelse(f == "a", 1, -0.5) + 0.3 * z + 0.4 * rnorm(n)
  count <- rpois(n, exp(0.8 + 0.6 * sin(2 * x) + 0.4 * u))
  rank <- 1 + rowSums(outer(z + rlogis(n), c(-1.2, 0, 1.2), ">"))
  two <- ifelse(runif(n) < plogis(z), rnorm(n, 0.3 * x, 0.5), rnorm(n, 5, 0.8))
  zobs <- z + sdz * rnorm(n)
  xobs <- x + 0.5 * z + sdz * rnorm(n)
  zmiss <- replace(z, seq(2, n, 7), NA)
  xmiss <- replace(x, seq(3, n, 8), NA)
  coarse <- round(x * 3) / 3
})
shares <- exp(cbind(0, 0.5 * d$z, 0.5 - 0.4 * d$z))
d[c("n1", "n2", "n3")] <- t(apply(shares, 1, function(p) rmultinom(1, 9, p)))
d$size <- 9
drawn <- matrix(rgamma(3 * n, 12 * shares / rowSums(shares)), n)
d[c("p1", "p2")] <- (drawn / rowSums(drawn))[, 1:2]
d[] <- lapply(d, function(x) if (is.numeric(x)) round(x, 3) else x)
d$p3 <- round(1 - d$p1 - d$p2, 3)
A <- 0.7^abs(outer(1:12, 1:12, "-")) * 1.5
dimnames(A) <- rep(list(sort(unique(d$g))), 2)
new <- transform(d[c(1:6, 67:72), ], x = x + 0.15, z = z - 0.3, zmiss = z, xmiss = x)

p <- function(prior, class = "b", ...) list(prior = prior, class = class, ...)
f <- function(main, parts = NULL, family = "gaussian", ...) list(main = main, parts = I(c(character(), parts)), family = I(family), ...)
case <- function(..., priors = list(), rescor = FALSE) list(formulas = list(...), priors = priors, rescor = rescor)
cases <- list(
  nl_groups = case(f("decay ~ a * exp(-b * x)", "a + b ~ 1 + (1 | p | g)", nl = TRUE),
    priors = list(p("normal(3, 2)", nlpar = "a"), p("normal(0.5, 0.5)", nlpar = "b"), p("normal(0, 0.2)", "sd", nlpar = "b"))),
  nl_nested = case(f("decay ~ a * inv_logit(eta)", c("a ~ f", "b + c ~ 1"), nl = TRUE, nlf = I(c("eta ~ -b * x", "sigma ~ c - sqrt(x) / 4"))),
    priors = list(p("normal(5, 3)", nlpar = "a"), p("normal(1, 1)", nlpar = "b", lb = 0), p("normal(0, 2)", nlpar = "c"))),
  mo = case(f("y ~ mo(m) * z + mo(m):f + (1 | g)"), priors = list(p("dirichlet(c(2, 1, 3))", "simo", coef = "mom1"), p("normal(0, 1)"))),
  mv_groups = case(f("y ~ z + (1 | p | g)"), f("count ~ x + (1 | p | g)", family = "poisson"), f("rank ~ z", family = "cumulative")),
  mv_student = case(f("y ~ z", family = "student"), f("y2 ~ z + x", "sigma ~ x", family = "student"), f("y3 ~ 1", family = "student"),
    rescor = TRUE, priors = list(p("lkj(2)", "rescor"))),
  mi = case(f("y ~ mi(zmiss) * f + mi(xmiss)"), f("zmiss | mi() ~ y2"), f("xmiss | mi() ~ 1", family = "lognormal")),
  me = case(f("y ~ me(zobs, sdz) + me(xobs, sdz) + f"), priors = list(p("normal(0, 3)", "meanme"), p("exponential(1)", "sdme"))),
  arma = case(f("y ~ z + arma(t, g, p = 2, q = 1)"), priors = list(p("normal(0, 0.4)", "ar"), p("normal(0, 0.4)", "ma"))),
  gp_exact = case(f("wave ~ z + gp(coarse)")),
  gp_by = case(f("wave ~ gp(x, by = f, k = 10, c = 1.25)")),
  gp_two = case(f("wave ~ gp(x, z, k = 4, c = 1.5, iso = FALSE)")),
  smooth_by = case(f("wave ~ f + s(x, by = f, k = 6) + s(z, bs = 'cr', k = 5)")),
  r2d2 = case(f("y ~ x + z + w + y3 + mo(m)"), priors = list(p("R2D2(0.4, 3)"))),
  horseshoe = case(f("count ~ x + z + w + y2", family = "poisson"), priors = list(p("horseshoe(3, par_ratio = 0.5)"))),
  cs = case(f("rank ~ x + cs(z + f)", "disc ~ 0 + w", family = "sratio"), priors = list(p("normal(0, 2)"), p("normal(0, 0.5)", dpar = "disc"))),
  multinomial = case(f("cbind(n1, n2, n3) | trials(size) ~ z", family = "multinomial")),
  dirichlet = case(f("cbind(p1, p2, p3) ~ z", family = "dirichlet")),
  mixture = case(f("two ~ 1", c("mu1 ~ x", "theta1 ~ z"), family = c("gaussian", "gaussian")),
    priors = list(p("normal(0, 2)", "Intercept", dpar = "mu1"), p("normal(5, 2)", "Intercept", dpar = "mu2"))),
  mixture_plain = case(f("two ~ 1", family = c("gaussian", "student")), priors = list(p("dirichlet(c(2, 3))", "theta"),
    p("normal(0, 1)", "Intercept", dpar = "mu1"), p("normal(5, 1)", "Intercept", dpar = "mu2"))),
  gr_by = case(f("y ~ z + (z | gr(g, by = f))")),
  gr_cov = case(f("y ~ z + (z | gr(g, cov = A))")),
  mm = case(f("y ~ z + (z | mm(g, h, weights = cbind(w, sdz)))")),
  smooth_tensor = case(f("wave ~ t2(x, z, k = 4)")),
  smooth_counts = case(f("count ~ s(x, bs = 'cc', k = 7) + (1 | g)", family = "poisson")),
  smooth_surface = case(f("wave ~ s(x, z, k = 12)", "sigma ~ s(w, k = 4)")),
  mi_noise = case(f("y2 ~ mi(zobs)"), f("zobs | mi(sdz) ~ 1")),
  ma_student = case(f("y3 ~ ma()", family = "student"))
)

formula_of <- function(spec) {
  each <- lapply(spec$formulas, function(own) {
    family <- if (length(own$family) > 1) do.call(mixture, as.list(unclass(own$family))) else own$family[[1]]
    parts <- c(lapply(own$parts, as.formula), lapply(own$nlf, function(x) nlf(as.formula(x))))
    do.call(bf, c(as.formula(own$main), parts, list(family = family, nl = isTRUE(own$nl))))
  })
  if (length(each) == 1) each[[1]] else mvbf(flist = each, rescor = spec$rescor)
}

record <- function(spec) {
  formula <- formula_of(spec)
  table <- as.data.frame(default_prior(formula, d, data2 = list(A = A)))
  table[is.na(table)] <- ""
  # From random starts, a chain can stay where the components are swapped, or where one is empty.
  init <- if (startsWith(spec$name, "mixture")) rep(list(list(Intercept_mu1 = 0, Intercept_mu2 = 5, ordered_Intercept = c(0, 5), b_mu1 = array(0))), 4)
  fit <- brm(formula, d, init = init, data2 = list(A = A), prior = do.call(c, lapply(spec$priors, do.call, what = set_prior)),
             iter = 3000, warmup = 1000, seed = 1, refresh = 0, silent = 2, backend = "cmdstanr",
             control = list(adapt_delta = 0.97), save_pars = save_pars(latent = TRUE))
  if (nzchar(Sys.getenv("FITS"))) saveRDS(fit, file.path(Sys.getenv("FITS"), paste0(spec$name, ".rds")))
  draws <- as_draws_array(fit)
  flat <- function(x) matrix(x, nrow(x))
  # Quantiles, and the effective size behind each. Basis coefficients depend on arbitrary signs.
  kept <- grep("^(lp|s_|bs_|zgp_|r_|Xme_|Ymi_|Yl_)", variables(draws), value = TRUE, invert = TRUE)
  kept <- c(kept, head(grep("^(r_|Xme_)", variables(draws), value = TRUE), 1), tail(grep("^(r_|Ymi_|Yl_)", variables(draws), value = TRUE), 1))
  epred <- flat(posterior_epred(fit))
  values <- c(sapply(kept, extract_variable_matrix, x = draws, simplify = FALSE),
              list(first = matrix(epred[, 1], ncol = 4), last = matrix(epred[, ncol(epred)], ncol = 4)))
  quantiles <- lapply(Filter(function(x) sd(x) > 0, values), function(x) {
    at <- quantile(x, c(0.1, 0.5, 0.9), names = FALSE)
    c(signif(at, 6), round(sapply(at, function(q) ess_basic((x <= q) * 1))))
  })
  shown <- summary(fit)
  c(spec, list(
    default_prior = unname(as.matrix(table[c("prior", "class", "coef", "group", "resp", "dpar", "nlpar", "lb", "ub")])),
    summary = lapply(Filter(NROW, c(shown[c("fixed", "splines", "gp", "mo", "cor_pars", "spec_pars", "rescor_pars")], shown$random)), function(x) I(rownames(x))),
    effects = I(tryCatch(names(conditional_effects(fit, ndraws = 2, resolution = 2, categorical = grepl("^cbind", spec$formulas[[1]]$main))),
                         error = function(e) character())),
    draw = as.list(as.data.frame(as_draws_df(fit))[7, variables(draws)]),
    log_lik = log_lik(fit, draw_ids = 7:8)[1, ],
    epred = epred[7, seq(1, ncol(epred), 5)],
    new_epred = flat(posterior_epred(fit, new, draw_ids = 7:8))[1, ],
    quantiles = quantiles,
    divergences = sum(subset(nuts_params(fit), Parameter == "divergent__")$Value)
  ))
}

dir.create("extended", showWarnings = FALSE)
write_json(list(data = d, new = new, A = A), "extended/data.json", dataframe = "columns", digits = NA, na = "null")
for (name in if (length(commandArgs(TRUE))) commandArgs(TRUE) else names(cases)) {
  path <- file.path("extended", paste0(name, ".json"))
  if (!file.exists(path)) try({
    found <- suppressMessages(suppressWarnings(record(c(name = name, cases[[name]]))))
    write_json(found, path, auto_unbox = TRUE, digits = I(9), na = "null")
    cat(name, "divergences:", found$divergences, "\n")
  })
}
