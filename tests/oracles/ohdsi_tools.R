# Runs OHDSI's packages on the exports that ohdsi_tools.py wrote to the current folder, and writes answers.json.
suppressMessages(library(dplyr))
# DatabaseConnector would download a DuckDB extension. This makes it look in an empty folder.
offline <- list(config = list(custom_extension_repository = tempdir()))
connect <- function(file) DatabaseConnector::createConnectionDetails("duckdb", server = file, extraSettings = offline)

generate <- function(details, folder, table, compile = FALSE) {
  cohorts <- CohortGenerator::getCohortDefinitionSet(
    file.path(folder, "Cohorts.csv"), file.path(folder, "cohorts"), file.path(folder, "sql/sql_server")
  )
  if (compile) { # by Circe itself, and not by its Python port
    options <- CirceR::createGenerateOptions(generateStats = FALSE)
    build <- function(json) CirceR::buildCohortQuery(CirceR::cohortExpressionFromJson(json), options)
    cohorts$sql <- vapply(cohorts$json, build, "")
  }
  names <- CohortGenerator::getCohortTableNames(table)
  CohortGenerator::createCohortTables(details, cohortDatabaseSchema = "main", cohortTableNames = names)
  CohortGenerator::generateCohortSet(
    details, cdmDatabaseSchema = "main", cohortDatabaseSchema = "main", cohortTableNames = names,
    cohortDefinitionSet = cohorts
  )
}

members <- function(details, settings) {
  data <- FeatureExtraction::getDbCovariateData(
    details, cdmDatabaseSchema = "main", cohortTable = "study", cohortIds = 1, covariateSettings = settings
  )
  found <- collect(data$covariates)
  unname(lapply(split(as.numeric(found$rowId), found$covariateId), sort))
}

validated <- function(name, details) {
  source(file.path("plp", name, "createModel.R"), chdir = TRUE, local = TRUE)
  saved <- PatientLevelPrediction::loadPlpModel(PatientLevelPrediction::savePlpModel(model, tempfile()))
  saved$model <- model$model # saving rounds the coefficients, but must keep the covariates and the population
  database <- PatientLevelPrediction::createDatabaseDetails(
    details, cdmDatabaseSchema = "main", cdmDatabaseName = "tiny", cdmDatabaseId = "tiny",
    cohortDatabaseSchema = "main", cohortTable = "study", outcomeDatabaseSchema = "main", outcomeTable = "study"
  )
  result <- PatientLevelPrediction::externalValidateDbPlp(
    saved, database, settings = PatientLevelPrediction::createValidationSettings(), outputFolder = tempfile()
  )$tiny
  rows <- arrange(result$prediction, subjectId)
  statistics <- result$performanceEvaluation$evaluationStatistics
  list(
    persons = as.numeric(rows$subjectId), cases = as.numeric(rows$subjectId[rows$outcomeCount == 1]),
    risks = rows$value, auroc = as.numeric(statistics$value[statistics$metric == "AUROC"]),
    population = unclass(saved$modelDesign$populationSettings)
  )
}

by_builder <- function(name, details) {
  source(file.path("covariates", name, "covariateSettings.R"), chdir = TRUE, local = TRUE)
  members(details, covariateSettings)
}

by_circe <- function(name, details) {
  generate(details, file.path("atlas", name), "groups_table", compile = TRUE)
  groups <- read.csv(file.path("atlas", name, "groups.csv"))
  members(details, FeatureExtraction::createCohortBasedCovariateSettings(
    analysisId = 999, covariateCohortDatabaseSchema = "main", covariateCohortTable = "groups_table",
    covariateCohorts = data.frame(cohortId = groups$cohort_id, cohortName = groups$group_name),
    startDay = groups$first_day[1], endDay = groups$last_day[1]
  ))
}

each <- function(folder, answer, details) sapply(list.files(folder), answer, details, simplify = FALSE)
whole <- connect("cdm.duckdb")
mapped <- connect("mapped.duckdb")
for (details in list(whole, mapped)) generate(details, list.files("plp", full.names = TRUE)[1], "study")
packages <- c("PatientLevelPrediction", "FeatureExtraction", "CohortGenerator", "CirceR", "duckdb")
answers <- list(
  produced_by = paste(packages, vapply(packages, function(name) format(packageVersion(name)), ""), collapse = ", "),
  plp = each("plp", validated, whole),
  feature_extraction = each("covariates", by_builder, whole),
  circe = each("atlas", by_circe, mapped)
)
jsonlite::write_json(answers, "answers.json", auto_unbox = TRUE, digits = 10)
