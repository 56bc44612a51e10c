# Run this from its own folder: source("FOLDER/covariateSettings.R", chdir = TRUE)
# It leaves settings for FeatureExtraction in `covariateSettings`. They hold all that they need, so they can be saved
# and used where this folder is not.
covariateSettings <- local({
  buildCovariates <- function(connection, tempEmulationSchema = NULL, cdmDatabaseSchema, cohortTable,
                              cohortIds = -1, rowIdField = "subject_id", covariateSettings, aggregated = FALSE,
                              targetCovariateTable = NULL, ...) {
    if (aggregated || !is.null(targetCovariateTable)) {
      stop("These covariates come by person and in memory. Use FeatureExtraction::aggregateCovariates on the result.")
    }
    readTable <- function(lines, textColumns) {
      table <- utils::read.csv(text = unlist(lines), colClasses = "character", na.strings = character())
      for (name in names(table)) {
        cells <- table[[name]]
        # A leading quote keeps a spreadsheet from running a cell.
        table[[name]] <- if (name %in% textColumns) sub("^'", "", cells) else utils::type.convert(cells, as.is = TRUE)
      }
      table
    }
    execute <- function(sql, ...) {
      DatabaseConnector::renderTranslateExecuteSql(
        connection, sql, tempEmulationSchema = tempEmulationSchema, progressBar = FALSE, reportOverallTime = FALSE, ...
      )
    }

    for (name in names(covariateSettings$tables)) {
      rows <- readTable(
        covariateSettings$tables[[name]],
        c("looks_at", "match_by", "vocabulary_id", "code", "last_code", "counts", "unit_code")
      )
      DatabaseConnector::insertTable(
        connection, tableName = paste0("#rf_", name), data = rows, tempTable = TRUE,
        tempEmulationSchema = tempEmulationSchema
      )
    }
    execute(
      paste(unlist(covariateSettings$sql), collapse = "\n"), cdm_database_schema = cdmDatabaseSchema,
      cohort_table = cohortTable, cohort_ids = cohortIds, row_id_field = rowIdField
    )
    values <- DatabaseConnector::renderTranslateQuerySql(
      connection, "SELECT row_id, covariate_number, covariate_value FROM #rf_covariates;",
      tempEmulationSchema = tempEmulationSchema, snakeCaseToCamelCase = TRUE
    )
    execute("TRUNCATE TABLE #rf_covariates; DROP TABLE #rf_covariates;")

    listed <- readTable(covariateSettings$covariates, "covariateName")
    ids <- as.numeric(listed$covariateId)
    analysisIds <- ids %% 1000
    analyses <- unique(data.frame(analysisId = analysisIds, isBinary = ifelse(listed$isBinary == 1, "Y", "N")))
    result <- Andromeda::andromeda(
      covariates = data.frame(
        rowId = as.numeric(values$rowId),
        covariateId = ids[values$covariateNumber],
        covariateValue = as.numeric(values$covariateValue) / listed$divisor[values$covariateNumber]
      ),
      covariateRef = data.frame(
        covariateId = ids, covariateName = listed$covariateName, analysisId = analysisIds, conceptId = 0,
        valueAsConceptId = 0, collisions = 0
      ),
      analysisRef = data.frame(
        analysisId = analyses$analysisId, analysisName = "rarefeat", domainId = "Custom", startDay = NA_real_,
        endDay = NA_real_, isBinary = analyses$isBinary, missingMeansZero = "Y"
      )
    )
    attr(result, "metaData") <- list()
    class(result) <- structure("CovariateData", package = "FeatureExtraction")
    result
  }

  read <- function(file) readLines(file, encoding = "UTF-8")
  tables <- Filter(file.exists, c(code_rules = "code_rules.csv", units = "units.csv"))
  settings <- list(
    temporal = FALSE,
    temporalSequence = FALSE,
    covariates = read("covariates.csv"),
    tables = lapply(tables, read),
    sql = read("covariates.sql")
  )
  # FeatureExtraction evaluates this text, so a saved model needs no function in the session.
  structure(settings, class = "covariateSettings", fun = paste(deparse(buildCovariates), collapse = "\n"))
})
