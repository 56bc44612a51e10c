# A cause-specific Cox lasso. Usage: Rscript peer_cox.R FOLDER. Reading and writing the files is not timed.
# The covariates enter as an offset, since glmnet 5.0 does not converge on this task with unpenalised columns.
suppressMessages({library(Matrix); library(glmnet); library(survival)})
setwd(commandArgs(TRUE)[1])
train <- as(readMM("train.mtx"), "CsparseMatrix")
test <- as(readMM("test.mtx"), "CsparseMatrix")
rows <- read.csv("rows.csv")
is_code <- scan("factors.txt", quiet = TRUE) == 1
y <- Surv(rows$time + 1, rows$event == 1)
set.seed(1)
seconds <- system.time({
  base <- coef(coxph(y ~ as.matrix(train[, !is_code])))
  offset_of <- function(X) as.vector(X[, !is_code] %*% base)
  fit <- cv.glmnet(train[, is_code], y, family = "cox", nfolds = 5, offset = offset_of(train), standardize = FALSE,
                   cox.ties = "breslow")
})[["user.self"]]
stopifnot(length(fit$lambda) > 5)  # a path that stopped early would be no rival
write(predict(fit, test[, is_code], newoffset = offset_of(test), s = "lambda.min"), "scores.txt", ncolumns = 1)
cat(seconds)
