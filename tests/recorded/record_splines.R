# Records brms's names and columns of smooths, for the data and for new rows, into splines.json.
# Run from this folder: Rscript record_splines.R. Nothing is sampled.
suppressMessages({library(brms); library(jsonlite)})

# The tests make the same rows, so that large data need not be recorded.
made <- function(n) {
  i <- seq_len(n)
  spread <- function(root) (i * sqrt(root)) %% 1
  data.frame(
    y = sin(i), x = 1 + 4 * spread(2)^2, z = tan(2 * spread(3) - 0.8), w = -log(spread(5)),
    u = cos(i^2), v = spread(7), year = 1950 + i %% 23 * 3, ten = (i %% 10)^1.5, two = 2,
    g = c("a", "b c", "d-e")[i %% 3 + 1], l = spread(11) > 0.4
  )
}
ordered_too <- function(data) transform(data, o = factor(g, c("d-e", "a", "b c"), ordered = TRUE))
newdata <- data.frame(
  x = c(-3, 0.9, 2.5, 5.2, 11), z = c(0.1, -2, 1, 4, 0.5), w = c(1, 0.2, 7, 2, -1),
  u = c(1, -2, 0, 0.5, 3), v = c(0.5, 0.1, 1.2, 0.9, -0.3), year = c(1900, 1951, 1980, 2016, 2030),
  ten = c(-1, 0, 4, 27, 30), two = 2, g = c("a", "b c", "d-e", "a", "b c"),
  l = c(TRUE, FALSE, TRUE, TRUE, FALSE), y = 0
)

# `fixed` says how far brms's Xs is defined: it changes otherwise with the last bit of the data.
case <- function(term, fixed, rows = 60, knots = NULL) {
  data <- ordered_too(made(rows))
  fit <- brm(as.formula(paste("y ~", term)), data, knots = knots, empty = TRUE)
  old <- standata(fit)
  new <- standata(fit, newdata = ordered_too(newdata))
  # Four weighted sums of the rows, and then the new rows.
  probes <- sin(outer(1:4, seq_len(rows)^2 / 7) + 1)
  probed <- function(name) unname(rbind(probes %*% old[[name]], new[[name]]))
  blocks <- grep("^Zs_", names(old), value = TRUE)
  priors <- default_prior(formula(fit), data, knots = knots)
  list(
    term = term, rows = rows, knots = knots, fixed = fixed,
    calls = I(setdiff(priors$coef[priors$class == "sds"], "")),
    labels = I(brms:::frame_sm(brmsterms(formula(fit))$dpars$mu, fit$data)$label),
    names = I(as.character(colnames(old$Xs))), widths = I(unname(sapply(old[blocks], ncol))),
    Xs = t(probed("Xs")), squares = I(unname(sapply(old[blocks], function(z) sum(z^2)))),
    products = lapply(blocks, function(name) {
      product <- tcrossprod(probed(name))
      product[lower.tri(product, diag = TRUE)]
    })
  )
}

cases <- c(
  lapply(c(
    "s(x)", "s(z, k = 3)", "s(w, k = 4)", "s(z, k = 20)", "s(z, k = 3, by = u)",
    "s(ten)", "s(x, k = -1)",
    "s(log(year), k = 2 + 3)", "s(x, m = 1)", "s(x, by = g, k = 5)", "s(x, by = o)", "s(z, by = l)",
    "s(z, by = factor(l), k = 5)", "s(x, by = u)", "s(I(x^2), by = exp(u))", "s(x, by = two)",
    "s(x, bs = 'cc')", "s(x, bs = 'cc', k = 4, by = l)", "t2(x, z, bs = 'tp')",
    "t2(x, z, bs = 'tp', full = TRUE, k = 4)", "t2(x, z, bs = 'tp', by = u)",
    "t2(x, z, bs = c('cc', 'tp'), k = c(6, 4))", "t2(x, z, bs = 'cc')",
    "t2(x, z, w, bs = 'tp', k = 4)", "t2(x, bs = 'tp')",
    "s(x) + s(x, by = l, k = 4)", "s(x) + t2(x, z, bs = 'tp')"
  ), case, "exactly"),
  lapply(c(
    "s(x, bs = 'cr')", "s(year, bs = 'cr', k = 3)", "s(z, bs = 'cr', by = l)", "s(x, bs = 'cr', by = u)",
    "s(x, bs = 'cc', by = u)", "t2(x, z)", "t2(year, w, k = c(4, 7))", "t2(x, z, by = l)", "t2(x)",
    "t2(x, z, full = TRUE)", "t2(x, z, bs = 'tp', m = c(3, 2))"
  ), case, "up to sign"),
  lapply(c(
    "s(x, m = 3)", "s(x, z)", "s(x, z, k = 12, by = l)", "s(x, z, m = 3, k = 15)", "s(x, z, w, k = 20)",
    "s(x, z, w, m = 2, k = 12)", "s(x, z, w, v, k = 25)"
  ), case, "up to rotation"),
  list(
    case("s(year)", "exactly", rows = 69),
    case("s(x)", "exactly", rows = 700),
    case("s(x, z)", "up to rotation", rows = 400),
    case("s(x, z, w)", "up to rotation", rows = 150),
    case("s(x, k = 5)", "exactly", knots = list(x = c(1, 1.5, 2, 3, 3.5, 4, 5))),
    case("s(x, k = 5)", "exactly", knots = list(x = c(1, 3, 2, 4.5, 5))),
    case("s(x, z, k = 6)", "up to rotation", knots = list(x = c(1:5, 1.5, 3, 4), z = sin(1:8))),
    case("s(x, bs = 'cr', k = 4)", "up to sign", knots = list(x = c(1.5, 2, 3, 4))),
    case("s(x, bs = 'cc')", "exactly", knots = list(x = c(0, 6))),
    case("s(x, bs = 'cc', k = 5)", "exactly", knots = list(x = c(0, 2, 3, 4.5, 6))),
    case("t2(x, z, bs = c('cc', 'cr'))", "up to sign", knots = list(x = c(0, 6)))
  )
)

# Where brms has no single answer: the sums of squares of Zs for other samples of the knots, and for
# evenly spaced values in unequal numbers after a change in their last bits.
squares <- function(term, data) sum(standata(as.formula(paste("y ~", term)), data)$Zs_1_1^2)
sampled <- sapply(c("x", "x, z"), simplify = FALSE, function(covariates) {
  sapply(1:8, function(seed) squares(sprintf("s(%s, xt = list(seed = %d))", covariates, seed), made(6000)))
})
nudged <- sapply(0:9, function(j) squares("s(year)", transform(made(60), year = year * (1 + j * 1e-15))))

write_json(
  list(newdata = newdata, cases = cases, sampled = sampled, nudged = nudged), "splines.json",
  digits = I(10), auto_unbox = TRUE, dataframe = "columns", null = "null"
)
