# Gives an empty brms fit these draws: a matrix of draws x variables for each chain.
plant <- function(fit, chains) {
  size <- nrow(chains[[1]])
  samples <- lapply(chains, function(draws) {
    chain <- c(as.list(as.data.frame(draws, optional = TRUE)), list(lp__ = rep(0, size)))
    structure(chain, sampler_params = list(divergent__ = rep(0, size)))
  })
  names <- names(samples[[1]])
  fit$fit <- new("stanfit", mode = 0L, sim = list(
    samples = samples, chains = length(chains), iter = size, thin = 1, warmup = 0, n_save = rep(size, length(chains)),
    warmup2 = rep(0, length(chains)), fnames_oi = names, pars_oi = names,
    dims_oi = lapply(samples[[1]], function(x) integer(0)), n_flatnames = length(names)
  ))
  fit
}
