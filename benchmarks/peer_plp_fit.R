# PatientLevelPrediction's default preprocessing and lasso, on a matrix. Usage: Rscript peer_plp_fit.R FOLDER.
# FOLDER holds train.mtx, test.mtx and y.txt. It gets the test rows' risks in scores.txt, and in seconds.txt the CPU
# time of preprocessing and fitting. Loading the packages, reading the files and predicting are not timed.
suppressMessages({library(Matrix); library(PatientLevelPrediction)})
setwd(commandArgs(TRUE)[1])

as_plp_data <- function(file, outcomes = 0) {
  X <- readMM(file)
  covariates <- Andromeda::andromeda(
    covariates = data.frame(rowId = X@i + 1, covariateId = X@j + 1, covariateValue = X@x),
    covariateRef = data.frame(covariateId = seq_len(ncol(X)) + 0, covariateName = "", analysisId = 1, conceptId = 0),
    analysisRef = data.frame(analysisId = 1, analysisName = "", domainId = "", isBinary = "Y", missingMeansZero = "Y")
  )
  attr(covariates, "metaData") <- list(populationSize = nrow(X), cohortIds = 1)
  class(covariates) <- structure("CovariateData", package = "FeatureExtraction")
  rows <- seq_len(nrow(X))
  labels <- data.frame(
    rowId = rows, subjectId = rows, outcomeCount = outcomes, survivalTime = 1, cohortStartDate = as.Date("2010-01-01")
  )
  folds <- data.frame(rowId = rows, index = sample(rep_len(1:3, nrow(X))))  # three is its default
  design <- list(
    targetId = 1, outcomeId = 2, restrictPlpDataSettings = createRestrictPlpDataSettings(),
    covariateSettings = FeatureExtraction::createDefaultCovariateSettings(),
    populationSettings = createStudyPopulationSettings(), splitSettings = createDefaultSplitSetting(splitSeed = 1)
  )
  structure(list(covariateData = covariates, labels = labels, folds = folds), class = "plpData", metaData = design)
}

set.seed(1)
train <- as_plp_data("train.mtx", scan("y.txt", quiet = TRUE))
test <- as_plp_data("test.mtx")
invisible(loadNamespace("Cyclops"))
used <- system.time({
  train$covariateData <- preprocessData(train$covariateData, createPreprocessSettings())
  model <- fitPlp(train, setLassoLogisticRegression(seed = 1, threads = 1), analysisId = "lasso", analysisPath = ".")
})
risks <- predictPlp(model, test, test$labels)
write(risks$value[order(risks$rowId)], "scores.txt", ncolumns = 1)
cat(used[["user.self"]] + used[["sys.self"]], file = "seconds.txt")
