# Records brms's and R's answers into brms.json. Run from this folder: Rscript record.R
suppressMessages({library(brms); library(splines); library(jsonlite)})
set.seed(1)
n <- 48
balanced <- function(levels) sample(rep(levels, length.out = n))
data <- data.frame(
  y = round(rnorm(n, 20, 6), 2), x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2),
  k = balanced(c(4, 6, 8)), f = balanced(c("a", "b", "c")), g = balanced(c("p", "q")),
  l = balanced(c(TRUE, FALSE)), big = balanced(c(1e5, 1e3, 1e-4, 123456.789)),
  odd = balanced(c("0", "c-d", "e/f", "g(1)", "h=2", "i>3", "j+k", "l*m", "n^2", "o[1]", "p,q", "u$v")),
  o = ordered(balanced(c("low", "mid", "high", "top", "max")), c("low", "mid", "high", "top", "max"))
)
data$gap <- replace(round(rexp(n), 2) + 0.1, c(3, 17), NA)
newdata <- transform(data[c(1, 2, 5), ], x = c(-1, 4.5, 12), gap = 1)

chosen <- c(
  "y ~ 1", "y ~ x", "y ~ 0 + f", "y ~ f - 1", "y ~ -1 + x + 1", "y ~ x - 0", "y ~ x - (1)", "y ~ x + -z",
  "y ~ l", "y ~ 0 + l", "y ~ 0 + l:f", "y ~ o", "y ~ 0 + o", "y ~ o * x", "y ~ odd", "y ~ factor(big)",
  "y ~ 0 + Intercept + f", "y ~ 0 + f + Intercept", "y ~ 0 + Intercept + x:f", "y ~ x * (0 + f)",
  "y ~ x * (1 + z)", "y ~ (f + g) / x", "y ~ f / (g + x)", "y ~ f / g / x", "y ~ x %in% (f + g)",
  "y ~ (x + z + f + g)^2", "y ~ (x + z + f + g)^3 - x:z", "y ~ y:x + x", "y ~ z:x + x + z", "log(y) ~ x", "I(y * 1000) ~ x",
  "I(y / 1000) ~ x", "I(y * 1e12) ~ 1", "scale(y) ~ x",
  "y ~ I(-x^2) + I(2^z^2) + I(x * 1e-3) + I(z * 1e5) + I(x**3) + I(2L * k) + I(x^-2) + I(-2^2 * z)",
  "y ~ I(x - z - k) + I(x / k / 2) + I(x %% 2) + I(x %/% 2) + I(-x %% 2) + I((x + z) * k)",
  "y ~ I(x > 3 & z <= 0) + I(k != 4) + I(k %in% c(4, 6)) + I(f == 'a') + I(!l) + I(o >= 'high')",
  "y ~ log(x, 2) + log(base = 3, x) + log2(x) + log10(x) + log1p(x) + exp(z) + sqrt(x) + abs(z)",
  "y ~ sin(x) + cos(x) + tan(z) + atan(z) + tanh(z) + floor(x) + ceiling(x) + sign(z) + pnorm(z)",
  "y ~ round(x) + round(x, 1) + pmin(x, 4) + pmax(x, z, 2) + plogis(z) + qlogis(x / 10)",
  "y ~ I(x - mean(x)) + I(z / sd(z)) + I(x - min(x)) + I(x / max(x, z)) + I(x - median(x))",
  "y ~ ifelse(x > 4, z, 0) + ifelse(l, 'yes', 'No')", "y ~ as.factor(k) + as.numeric(o) + as.numeric(l)",
  "y ~ factor(k, levels = c(8, 6, 4))", "y ~ factor(k, labels = c('few', 'some', 'many'))",
  "y ~ ordered(k)", "y ~ factor(o, ordered = FALSE)", "y ~ interaction(f, g)",
  "y ~ relevel(factor(k), ref = '6') + relevel(factor(f), 3)",
  "y ~ C(factor(f), contr.sum(3))", "y ~ C(o, contr.helmert(5))", "y ~ C(factor(f), contr.poly(3))",
  "y ~ C(o, contr.treatment(5, base = 2))", "y ~ C(factor(f), c(-1, 0, 1))", "y ~ C(o, c(1, 2, 4, 8, 9))",
  "y ~ C(factor(f), c(-1, 0, 1), 1) * x", "y ~ C(factor(f), cbind(one = c(1, 0, -1), two = c(1, -2, 1)))",
  "y ~ scale(x) + scale(z, scale = FALSE) + scale(k, center = FALSE) + scale(big, center = 3, scale = 2)",
  "y ~ poly(x, 1)", "y ~ poly(x, 4) * g", "y ~ poly(x, degree = 2, raw = TRUE)",
  "y ~ bs(x)", "y ~ bs(x, df = 6)", "y ~ bs(x, knots = c(3, 5), degree = 2)", "y ~ bs(x, 4, degree = 1)",
  "y ~ 0 + bs(x, df = 5, intercept = TRUE)", "y ~ bs(x, df = 5, Boundary.knots = c(2, 8))",
  "y ~ ns(x, 1)", "y ~ splines::ns(x, df = 4)", "y ~ ns(x, knots = 5, Boundary.knots = c(2, 8))",
  "y ~ 0 + ns(x, 3, intercept = TRUE)", "y ~ gap + scale(x) + poly(z, 2) + ns(x, 2)", "y ~ scale(gap)"
)
random_side <- function(depth) {
  if (depth == 0) return(sample(c("x", "z", "f", "g", "l", "o"), 1))
  operator <- sample(c("+", "+", "*", ":", ":", "/", "%in%", "-"), 1)
  side <- paste(random_side(depth - 1), operator, random_side(sample(0:(depth - 1), 1)))
  if (runif(1) < 0.6) paste0("(", side, ")", if (runif(1) < 0.15) "^2") else side
}
random <- replicate(120, paste("y ~", sample(c("", "", "0 + "), 1), random_side(sample(2:3, 1))))

weighted_sums <- function(x) I(unname(colSums(x * sqrt(seq_len(nrow(x))))))
design <- function(text) {
  formula <- as.formula(text)
  x <- standata(formula, data)$X
  priors <- default_prior(formula, data)
  out <- list(formula = text, columns = I(as.character(colnames(x))), sums = weighted_sums(x),
              priors = I(priors$prior[nzchar(priors$prior)]))
  if (grepl("\\b(scale|poly|bs|ns)\\(", text) && !grepl("C\\(", text)) {
    terms <- delete.response(terms(model.frame(formula, data)))
    out$new_sums <- weighted_sums(model.matrix(terms, newdata, xlev = list(g = c("p", "q"))))
  }
  out
}

autocorrelated <- function(rho, draws, shift = 0) {
  sapply(1:4, function(chain) round(c(arima.sim(list(ar = rho), draws)) + shift * chain, 3))
}
chains <- list(mixed = autocorrelated(0.1, 100), slow = autocorrelated(0.9, 100),
               antithetic = autocorrelated(-0.6, 100), apart = autocorrelated(0.5, 100, 1),
               odd = autocorrelated(0.3, 51), tied = round(2 * autocorrelated(0.3, 100)))
diagnostics <- lapply(chains, function(x) {
  list(draws = t(x), rhat = posterior::rhat(x), ess_bulk = posterior::ess_bulk(x), ess_tail = posterior::ess_tail(x))
})

icuSetCollate(locale = "en_US")
words <- c("b", "A", "a", "B", "_x", "é", "e", "f", "Z", "10", "9", "a b", "ab", "a_c", "a-d", "a.a",
           "<5", ">5", "5-10", "+", "-", "Ä", "ß", "ø", "a1", "(x", "5+", "5", "5.5", "o", "p")
numbers <- c(1e5, 100001, 120000, 1200000, 1e15, 1e-4, 0.00012, 0.001, 1 / 3, 0.1 + 0.2, 1e-300, -2.5, 0)
halves <- c(seq(0.05, 2.95, by = 0.1), 19.25, -0.15, -4.35)

write_json(list(
  source = paste("brms", packageVersion("brms")), data = data, levels = levels(data$o), newdata = newdata,
  designs = suppressWarnings(lapply(unique(c(chosen, random)), design)),
  diagnostics = diagnostics, sorted = sort(words),
  numbers = list(values = numbers, texts = as.character(numbers)),
  rounding = list(values = sprintf("%.17g", halves), rounded = round(halves, 1))
), "brms.json", auto_unbox = TRUE, digits = I(15), dataframe = "columns", na = "null", rownames = FALSE)
