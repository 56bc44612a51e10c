# Uploads results folders as docs/results-database.md says. Arguments: the dbms, its server, and the folders.
arguments <- commandArgs(trailingOnly = TRUE)
folders <- arguments[-(1:2)]
# DatabaseConnector would download a DuckDB extension. This makes it look in an empty folder.
offline <- if (arguments[1] == "duckdb") list(config = list(custom_extension_repository = tempdir()))
connection <- DatabaseConnector::connect(
  dbms = arguments[1], server = arguments[2], extraSettings = offline,
  port = Sys.getenv("PGPORT"), user = Sys.getenv("PGUSER"), password = Sys.getenv("PGPASSWORD")
)
DatabaseConnector::executeSql(connection, "CREATE SCHEMA by_r;", progressBar = FALSE)
modelIn <- function(folder) {
  ResultModelManager::loadResultsDataModelSpecifications(file.path(folder, "resultsDataModelSpecification.csv"))
}
sql <- ResultModelManager::generateSqlSchema(schemaDefinition = modelIn(folders[1]))
DatabaseConnector::renderTranslateExecuteSql(connection, sql, database_schema = "by_r", progressBar = FALSE)
for (folder in folders) {
  ResultModelManager::uploadResults(
    connection = connection, schema = "by_r", resultsFolder = folder,
    specifications = modelIn(folder), purgeSiteDataBeforeUploading = FALSE
  )
}
DatabaseConnector::disconnect(connection)
