# PatientLevelPrediction's whole job: generate the cohorts, fetch condition groups, fit its default lasso, evaluate it.
# Usage: Rscript peer_plp_study.R INST SCHEMA OUT. INST holds the cohorts of a study package. The database is named by
# PLP_DBMS, PLP_SERVER, PLP_PORT, PLP_USER and PLP_PASSWORD. It writes the cohort's size and the AUROC to OUT/result.txt.
suppressMessages(library(PatientLevelPrediction))
arguments <- commandArgs(TRUE)
inst <- arguments[1]
schema <- arguments[2]
out <- arguments[3]
dir.create(out)
setwd(out)  # DatabaseConnector leaves its error reports in the working directory
# DatabaseConnector would download a DuckDB extension. This makes it look in an empty folder.
offline <- if (Sys.getenv("PLP_DBMS") == "duckdb") list(config = list(custom_extension_repository = tempdir()))
connection <- DatabaseConnector::createConnectionDetails(
  Sys.getenv("PLP_DBMS"), server = Sys.getenv("PLP_SERVER"), port = Sys.getenv("PLP_PORT"),
  user = Sys.getenv("PLP_USER"), password = Sys.getenv("PLP_PASSWORD"), extraSettings = offline
)

cohorts <- CohortGenerator::getCohortDefinitionSet(
  file.path(inst, "Cohorts.csv"), file.path(inst, "cohorts"), file.path(inst, "sql", "sql_server")
)
tables <- CohortGenerator::getCohortTableNames("plp_cohorts")
CohortGenerator::createCohortTables(connection, cohortDatabaseSchema = schema, cohortTableNames = tables)
CohortGenerator::generateCohortSet(
  connection, cdmDatabaseSchema = schema, cohortDatabaseSchema = schema, cohortTableNames = tables,
  cohortDefinitionSet = cohorts
)

database <- createDatabaseDetails(
  connection, cdmDatabaseSchema = schema, cdmDatabaseName = "simulated", cdmDatabaseId = "simulated",
  cohortDatabaseSchema = schema, cohortTable = "plp_cohorts", outcomeDatabaseSchema = schema,
  outcomeTable = "plp_cohorts", targetId = 1, outcomeIds = 2
)
covariates <- FeatureExtraction::createCovariateSettings(
  useDemographicsGender = TRUE, useDemographicsAgeGroup = TRUE, useConditionGroupEraLongTerm = TRUE,
  longTermStartDays = -365, endDays = -1
)
data <- getPlpData(database, covariates, createRestrictPlpDataSettings())

result <- runPlp(
  data, outcomeId = 2, analysisId = "lasso", saveDirectory = out,
  populationSettings = createStudyPopulationSettings(
    riskWindowEnd = 1095, minTimeAtRisk = 1094, washoutPeriod = 365, firstExposureOnly = TRUE,
    includeAllOutcomes = FALSE, removeSubjectsWithPriorOutcome = FALSE
  ),
  splitSettings = createDefaultSplitSetting(testFraction = 0.3, splitSeed = 2024),
  modelSettings = setLassoLogisticRegression(seed = 2024, threads = 1),
  executeSettings = createDefaultExecuteSettings()
)
held_out <- result$prediction[result$prediction$evaluationType == "Test", ]
cat(length(unique(result$prediction$rowId)), computeAuc(held_out), file = file.path(out, "result.txt"))
