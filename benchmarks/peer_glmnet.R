# The tree-guided lasso from hclust and glmnet. Usage: Rscript peer_glmnet.R workflow|path FOLDER
# supervised.py describes the files. Reading and writing them is not timed.
suppressMessages({library(Matrix); library(glmnet)})
arguments <- commandArgs(TRUE)
setwd(arguments[2])
read <- function(name) as.matrix(read.csv(paste0(name, ".csv"), header = FALSE))
X <- as(readMM("X.mtx"), "CsparseMatrix")
y <- read("y")[, 1]
covariates <- read("covariates")
free <- rep(0, ncol(covariates))

nodes_of <- function(X) {
  scaled <- X %*% Diagonal(x = 1 / sqrt(colSums(X)))
  tree <- hclust(as.dist(1 - as.matrix(crossprod(scaled))), "average")
  leaves <- c(as.list(seq_len(ncol(X))), vector("list", ncol(X) - 1))
  children <- ifelse(tree$merge < 0, -tree$merge, tree$merge + ncol(X))
  for (i in which(tree$height < 1)) leaves[[ncol(X) + i]] <- unlist(leaves[children[i, ]])
  leaves <- leaves[lengths(leaves) %in% 1:50]
  sparseMatrix(unlist(leaves), rep(seq_along(leaves), lengths(leaves)), x = 1)
}

replicate_fit <- function(folds) {
  rows <- folds >= 0
  frequent <- which(colSums(X[rows, ]) >= sum(rows)^0.2)
  codes <- X[rows, frequent]
  A <- nodes_of(codes)
  fit <- cv.glmnet(cbind(covariates[rows, ], codes %*% A), y[rows], family = "binomial", standardize = FALSE,
                   penalty.factor = c(free, colSums(A)^0.25), foldid = folds[rows] + 1, keep = TRUE)
  area <- function(scores) mean((cumsum(hit <- y[rows][order(-scores)]) / seq_along(scores))[hit == 1])
  best <- as.vector(coef(fit$glmnet.fit)[, which.max(apply(fit$fit.preval, 2, area))])
  unpenalised <- seq_len(1 + length(free))
  c(best[unpenalised], replace(numeric(ncol(X)), frequent, as.vector(A %*% best[-unpenalised])))
}

workflow <- function() {
  folds <- read("folds")
  list(seconds = system.time(fits <- apply(folds, 2, replicate_fit))[["elapsed"]], fits = fits)
}

path <- function() {
  factors <- c(free, read("weights"))
  lambda <- read("strengths")[, 1] * mean(factors)  # glmnet rescales the factors to a mean of 1
  design <- cbind(covariates, X)
  seconds <- system.time(
    fit <- glmnet(design, y, family = "binomial", standardize = FALSE, penalty.factor = factors, lambda = lambda)
  )[["elapsed"]]
  list(seconds = seconds, fits = coef(fit))
}

result <- get(arguments[1])()
invisible(writeMM(as(result$fits, "CsparseMatrix"), "fits.mtx"))
cat(result$seconds)
