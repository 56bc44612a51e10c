# Runs this study package as a Strategus module. It only hands Strategus's settings to the command `rarefeat`.
#
# Source this file into the global environment, where Strategus looks for a module by its name. Two options apply:
#   rarefeat.studyFolder  The study package. By default, the working directory.
#   rarefeat.command      The program. By default, the one in the package's .venv, or else the one on the PATH.

RarefeatModule <- R6::R6Class(
  classname = "RarefeatModule",
  inherit = Strategus::StrategusModule,
  public = list(
    tablePrefix = "rf_",

    # cohortIds: for each outcome, its target's id and its own. By default, those of inst/Cohorts.csv.
    createModuleSpecifications = function(cohortIds = NULL) {
      checkmate::assertIntegerish(cohortIds, any.missing = FALSE, min.len = 2, null.ok = TRUE)
      settings <- list(designHash = readLines(private$inPackage("design_hash.txt"), n = 1, warn = FALSE))
      settings$cohortIds <- cohortIds
      super$createModuleSpecifications(moduleSpecifications = settings)
    },

    execute = function(connectionDetails, analysisSpecifications, executionSettings) {
      super$.validateCdmExecutionSettings(executionSettings)
      super$execute(connectionDetails, analysisSpecifications, executionSettings)
      # The job holds the password, which other users of the machine could read on a command line.
      Sys.setenv(RAREFEAT_STRATEGUS_JOB = private$job(connectionDetails))
      on.exit(Sys.unsetenv("RAREFEAT_STRATEGUS_JOB"))
      gc() # R keeps a DuckDB file locked until its closed connections are collected
      if (system2(private$command(), "strategus") != 0) {
        stop("rarefeat failed. Its message stands above.")
      }
      private$.message("Results available at: ", private$jobContext$moduleExecutionSettings$resultsSubFolder)
    },

    getResultsDataModelSpecification = function(tablePrefix = "") {
      model <- private$readModel(private$inPackage("inst"))
      model$tableName <- paste0(tablePrefix, self$tablePrefix, model$tableName)
      model
    },

    createResultsDataModel = function(resultsConnectionDetails, resultsDatabaseSchema, tablePrefix = "") {
      super$createResultsDataModel(resultsConnectionDetails, resultsDatabaseSchema, tablePrefix)
      connection <- DatabaseConnector::connect(resultsConnectionDetails)
      on.exit(DatabaseConnector::disconnect(connection))
      private$createMissingTables(connection, resultsDatabaseSchema, self$getResultsDataModelSpecification(tablePrefix))
    },

    uploadResults = function(resultsConnectionDetails, analysisSpecifications, resultsDataModelSettings) {
      super$uploadResults(resultsConnectionDetails, analysisSpecifications, resultsDataModelSettings)
      folder <- private$jobContext$moduleExecutionSettings$resultsSubFolder
      schema <- resultsDataModelSettings$resultsDatabaseSchema
      model <- private$readModel(folder)
      connection <- DatabaseConnector::connect(resultsConnectionDetails)
      on.exit(DatabaseConnector::disconnect(connection))
      private$createMissingTables(connection, schema, model) # those of plugins are known only now
      private$deleteEarlierUpload(connection, schema, model, folder)
      ResultModelManager::uploadResults(
        connection = connection,
        schema = schema,
        resultsFolder = folder,
        specifications = model,
        purgeSiteDataBeforeUploading = FALSE # it would delete the site's other rounds
      )
    }
  ),
  private = list(
    inPackage = function(...) {
      folder <- getOption("rarefeat.studyFolder", ".")
      if (!file.exists(file.path(folder, "design_hash.txt"))) {
        stop("There is no study package in ", folder, ". Name it with options(rarefeat.studyFolder = ...).")
      }
      file.path(normalizePath(folder), ...)
    },

    command = function() {
      installed <- private$inPackage(".venv", c("bin/rarefeat", "Scripts/rarefeat.exe"))
      command <- Sys.which(getOption("rarefeat.command", c(installed[file.exists(installed)], "rarefeat")[1]))
      if (command == "") {
        stop("rarefeat was not found. Install it as README.md says, or name it with options(rarefeat.command = ...).")
      }
      command
    },

    job = function(connectionDetails) {
      site <- private$jobContext$moduleExecutionSettings
      ids <- unlist(private$jobContext$settings$cohortIds)
      job <- list(
        study_folder = private$inPackage(),
        design_hash = private$jobContext$settings$designHash,
        cohort_ids = if (length(ids)) sprintf("%.0f", ids),
        connection = private$connection(connectionDetails),
        cdm_schema = site$cdmDatabaseSchema,
        cohort_table = paste(site$workDatabaseSchema, site$cohortTableNames$cohortTable, sep = "."),
        database_id = site$cdmDatabaseMetaData$databaseId,
        min_cell_count = site$minCellCount,
        jobs = site$maxCores,
        work_folder = site$workSubFolder,
        results_folder = site$resultsSubFolder
      )
      jsonlite::toJSON(job, auto_unbox = TRUE, null = "null", digits = NA)
    },

    connection = function(details) {
      revealed <- function(name) if (is.function(details[[name]])) details[[name]]()
      given <- list(
        dbms = details$dbms,
        server = revealed("server"),
        port = revealed("port"),
        user = revealed("user"),
        password = revealed("password"),
        connection_string = revealed("connectionString"),
        extra_settings = if (is.character(details$extraSettings)) details$extraSettings
      )
      Filter(function(value) length(value) == 1 && nzchar(value), given)
    },

    # A site's files are put into SQL, so their names and types must be plain words.
    readModel = function(folder) {
      model <- ResultModelManager::loadResultsDataModelSpecifications(
        file.path(folder, "resultsDataModelSpecification.csv")
      )
      checkmate::assertCharacter(c(model$tableName, model$columnName), pattern = "^[a-z][a-z0-9_]*$")
      checkmate::assertSubset(model$dataType, c("varchar", "int", "bigint", "double precision"))
      model
    },

    createMissingTables = function(connection, schema, model) {
      missing <- model[!model$tableName %in% tolower(DatabaseConnector::getTableNames(connection, schema)), ]
      if (nrow(missing)) {
        sql <- ResultModelManager::generateSqlSchema(schemaDefinition = missing)
        DatabaseConnector::renderTranslateExecuteSql(connection, sql, database_schema = schema, progressBar = FALSE)
      }
    },

    # ResultModelManager replaces rows of equal key, but would keep a group that the new run no longer has.
    deleteEarlierUpload = function(connection, schema, model, folder) {
      runs <- readr::read_csv(file.path(folder, paste0(self$tablePrefix, "study.csv")), col_types = list(.default = "c"))
      checkmate::assertCharacter(c(runs$database_id, runs$design_hash, runs$study_round), pattern = "^[A-Za-z0-9_.-]+$")
      test <- sprintf(
        "(database_id = '%s' AND design_hash = '%s' AND study_round = %d)",
        runs$database_id, runs$design_hash, as.integer(runs$study_round)
      )
      sql <- sprintf("DELETE FROM %s.%s WHERE %s;", schema, unique(model$tableName), paste(test, collapse = " OR "))
      DatabaseConnector::executeSql(connection, paste(sql, collapse = "\n"), progressBar = FALSE)
    }
  )
)
