# Rscript grf.R FOLDER TREES: fits to train.mtx and y.csv, writes scores.csv for test.mtx, and prints the seconds.
suppressMessages(library(grf))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
train <- as.matrix(Matrix::readMM("train.mtx"))
test <- as.matrix(Matrix::readMM("test.mtx"))
y <- scan("y.csv", quiet = TRUE)
seconds <- system.time({
  forest <- regression_forest(train, y, num.trees = as.integer(arguments[2]), num.threads = 1, seed = 1,
                              sample.weights = ifelse(y == 1, 1 / mean(y), 1), compute.oob.predictions = FALSE)
  scores <- predict(forest, test, num.threads = 1)$predictions
})[["elapsed"]]
write(scores, "scores.csv", ncolumns = 1)
cat(seconds)
