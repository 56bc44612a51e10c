# A cause-specific Cox lasso. Usage: Rscript peer_cox.R FOLDER. Reading and writing the files is not timed.
suppressMessages({library(Matrix); library(glmnet); library(survival)})
setwd(commandArgs(TRUE)[1])
train <- as(readMM("train.mtx"), "CsparseMatrix")
test <- as(readMM("test.mtx"), "CsparseMatrix")
rows <- read.csv("rows.csv")
factors <- scan("factors.txt", quiet = TRUE)
set.seed(1)
seconds <- system.time(
  fit <- cv.glmnet(train, Surv(rows$time + 1, rows$event == 1), family = "cox", nfolds = 5, penalty.factor = factors,
                   standardize = FALSE, cox.ties = "breslow")
)[["user.self"]]
stopifnot(length(fit$lambda) > 5)  # a path that stopped early would be no rival
write(predict(fit, test, s = "lambda.min"), "scores.txt", ncolumns = 1)
cat(seconds)
