# Writes meta_analysis.json: Rscript meta_analysis.R > meta_analysis.json
suppressMessages(library(metafor))
set.seed(1)
draw <- function(k, tau) {
  errors <- round(runif(k, 0.05, 0.4), 4)
  list(round(rnorm(k, 0.5, sqrt(tau^2 + errors^2)), 4), errors)
}
cases <- list(
  two_sites_agree = list(c(0.50, 0.51), c(0.10, 0.20)),
  two_sites_disagree = list(c(0.1, 0.9), c(0.10, 0.20)),
  three_sites = list(c(0.2, 0.6, 1.1), c(0.10, 0.15, 0.40)),
  equal_values = list(c(0.3, 0.3, 0.3), c(0.1, 0.2, 0.3)),
  one_huge_site = list(c(0.40, 0.10, 0.95, 0.70), c(0.002, 0.30, 0.25, 0.50)),
  small_scale = list(c(0.771, 0.802, 0.748, 0.790), c(0.004, 0.011, 0.008, 0.020)),
  ten_alike = draw(10, 0), ten_varied = draw(10, 0.3), forty_varied = draw(40, 0.2)
)
number <- function(x) paste(sprintf("%.15g", x), collapse = ", ")
rows <- sapply(names(cases), function(name) {
  case <- cases[[name]]
  fit <- rma(yi = case[[1]], sei = case[[2]], method = "REML", test = "adhoc",
             control = list(threshold = 1e-13, maxiter = 10000, stepadj = 0.5))
  expected <- c(value = fit$beta[1], lower = fit$ci.lb, upper = fit$ci.ub, standard_error = fit$se,
                tau_squared = fit$tau2, i_squared = fit$I2 / 100, q = fit$QE, q_p_value = fit$QEp)
  sprintf('{"name": "%s", "input": {"values": [%s], "standard_errors": [%s]}, "expected": {%s}}', name,
          number(case[[1]]), number(case[[2]]),
          paste(sprintf('"%s": %.15g', names(expected), expected), collapse = ", "))
})
cat(sprintf('{"produced_by": "metafor %s, R %s",\n', packageDescription("metafor")$Version, getRversion()),
    '"call": "rma with method REML and test adhoc (Hartung-Knapp, never below the usual standard error).",\n',
    '"tolerance": "absolute 1e-7",\n"cases": [\n', paste(rows, collapse = ",\n"), "\n]}\n", sep = "")
