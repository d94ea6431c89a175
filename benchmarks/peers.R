# As peers.py, for brms and rstanarm. brms's seconds are Stan's own, as if its chains shared the cores evenly.
arguments <- commandArgs(TRUE)
case <- jsonlite::fromJSON(file.path(arguments[2], "case.json"))
data <- read.csv(file.path(arguments[2], "data.csv"))
cores <- min(parallel::detectCores(), 4)
formulas <- lapply(case$formulas, as.formula)

ready <- function() {
  cat("ready\n")
  flush(stdout())
}

by_brms <- function(seed) {
  model <- do.call(brms::bf, formulas)
  # Compiled first, so that the time from "ready" on is that of sampling.
  cmdstanr::cmdstan_model(cmdstanr::write_stan_file(brms::stancode(model, data, case$family, backend = "cmdstanr")))
  ready()
  fit <- brms::brm(model, data, case$family, seed = seed, cores = cores, backend = "cmdstanr", refresh = 0)
  list(fit$fit, "^(b_|sd_|cor_|sigma|shape)")
}

by_rstanarm <- function(seed) {
  suppressMessages(library(rstanarm))
  ready()
  family <- sub("bernoulli", "binomial", case$family)
  usual <- if (length(lme4::findbars(formulas[[1]]))) stan_glmer else stan_glm
  fit <- if (nzchar(case$rstanarm)) {
    eval(str2lang(sub("...", "seed = seed, cores = cores, refresh = 0", case$rstanarm, fixed = TRUE)))
  } else {
    usual(formulas[[1]], data = data, family = family, seed = seed, cores = cores, refresh = 0)
  }
  list(fit$stanfit, "^(?!b\\[|mean_PPD|log-posterior)")
}

options(cmdstanr_write_stan_file_dir = Sys.getenv("STAN_CACHE"))
for (seed in as.integer(arguments[-(1:2)])) {
  found <- if (arguments[1] == "brms") by_brms(seed) else by_rstanarm(seed)
  draws <- as.array(found[[1]])
  sizes <- apply(draws[, , grepl(found[[2]], dimnames(draws)[[3]], perl = TRUE), drop = FALSE], 3, posterior::ess_bulk)
  seconds <- sum(rstan::get_elapsed_time(found[[1]])) / cores
  cat("measured", seconds, min(sizes, na.rm = TRUE), rstan::get_num_divergent(found[[1]]), "\n")
  flush(stdout())
}
