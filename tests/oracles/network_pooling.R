# Writes network_pooling.json: Rscript network_pooling.R > network_pooling.json
suppressMessages(library(metafor))
cases <- list(
  auroc = list(c(0.771, 0.802, 0.648, 0.790, 0.715), c(0.014, 0.011, 0.028, 0.020, 0.035)),
  auprc = list(c(0.12, 0.21, 0.09, 0.15, 0.3), c(0.02, 0.015, 0.03, 0.025, 0.05)),
  calibration_intercept = list(c(-0.21, 0.05, 0.33, -0.02, 0.6), c(0.08, 0.05, 0.2, 0.1, 0.25)),
  calibration_slope = list(c(0.93, 1.02, 0.88, 0.97, 0.95), c(0.1, 0.07, 0.21, 0.12, 0.3)),
  relative_risk = list(c(2.1, 4.4, 1.2, 3.3, 6.5), c(0.2, 0.15, 0.45, 0.3, 0.4))
)
pool <- function(name) {
  y <- cases[[name]][[1]]
  se <- cases[[name]][[2]]
  data <- escalc(yi = y, sei = se)
  back <- identity
  if (name %in% c("auroc", "auprc")) {
    data <- conv.delta(yi, vi, data = data, transf = qlogis, replace = "all")
    back <- plogis
  } else if (name == "relative_risk") {
    data <- escalc(yi = log(y), sei = se)
    back <- exp
  }
  fit <- rma(yi, vi, data = data, method = "REML", test = "adhoc", control = list(threshold = 1e-12))
  ends <- predict(fit, transf = back)
  expected <- list(estimate = ends$pred, lower = ends$ci.lb, upper = ends$ci.ub, prediction_lower = ends$pi.lb,
                   prediction_upper = ends$pi.ub, tau_squared = fit$tau2, i_squared = fit$I2 / 100, q = fit$QE,
                   q_p_value = fit$QEp)
  list(values = y, standard_errors = se, weights = unname(weights(fit)) / 100, expected = expected)
}
cat(jsonlite::toJSON(list(produced_by = sprintf("metafor %s, R %s", packageVersion("metafor"), getRversion()),
                          cases = sapply(names(cases), pool, simplify = FALSE)), auto_unbox = TRUE, digits = I(10)), "\n")
