# Runs a study package through Strategus as docs/strategus.md says, and uploads the results twice.
# Arguments: the package, the folder to write to, the dbms, its server, the CDM's schema and the work schema.
arguments <- commandArgs(trailingOnly = TRUE)
out <- arguments[2]
# DatabaseConnector would download a DuckDB extension. This makes it look in an empty folder.
offline <- if (arguments[3] == "duckdb") list(config = list(custom_extension_repository = tempdir()))
details <- DatabaseConnector::createConnectionDetails(
  dbms = arguments[3], server = arguments[4], extraSettings = offline,
  port = Sys.getenv("TEST_PORT"), user = Sys.getenv("TEST_USER"), password = Sys.getenv("TEST_PASSWORD")
)
setwd(arguments[1])
source("R/RarefeatModule.R")

cohorts <- CohortGenerator::getCohortDefinitionSet(
  settingsFileName = "inst/Cohorts.csv", jsonFolder = "inst/cohorts", sqlFolder = "inst/sql/sql_server"
)
generator <- Strategus::CohortGeneratorModule$new()
specifications <- Strategus::createEmptyAnalysisSpecifications() |>
  Strategus::addSharedResources(generator$createCohortSharedResourceSpecifications(cohorts)) |>
  Strategus::addModuleSpecifications(generator$createModuleSpecifications(generateStats = FALSE)) |>
  Strategus::addModuleSpecifications(RarefeatModule$new()$createModuleSpecifications())
ParallelLogger::saveSettingsToJson(specifications, file.path(out, "specifications.json"))
specifications <- ParallelLogger::loadSettingsFromJson(file.path(out, "specifications.json"))

site <- Strategus::createCdmExecutionSettings(
  cdmDatabaseSchema = arguments[5], workDatabaseSchema = arguments[6],
  workFolder = file.path(out, "work"), resultsFolder = file.path(out, "results"), maxCores = 1
)
succeeded <- function(steps) stopifnot(sapply(steps, `[[`, "status") == "SUCCESS")
succeeded(Strategus::execute(specifications, site, details))

coordinator <- Strategus::createResultsDataModelSettings(arguments[6], file.path(out, "results"))
succeeded(Strategus::createResultDataModel(specifications, coordinator, details))
succeeded(Strategus::uploadResults(specifications, coordinator, details))
coordinator$modulesToExecute <- "RarefeatModule"
succeeded(Strategus::uploadResults(specifications, coordinator, details))
