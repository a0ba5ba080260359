#' A database query as the data of a model
#'
#' Describes the rows that a query returns, for the `data` of [gpuLm()], [gpuGlm()] and
#' [gpuBoost()] or the `newdata` of `predict()`. They are fetched in chunks through DBI, by the
#' main process. See [gpuChunkedFit] for the rules of such fits.
#'
#' Some fits and methods run the query again. It may then give its rows in another order, but
#' other rows are an error. For `predict()`, fix their order with `ORDER BY`. Without a
#' `transform`, a fit asks only for the columns that it needs. Some drivers, such as duckdb's,
#' hold all of those in memory before they give the first row.
#'
#' @param connection An open connection from [DBI::dbConnect()].
#' @param statement A query that returns rows.
#' @param ... Named arguments for [DBI::dbSendQuery()], such as `params`.
#' @param chunkBytes About how much to fetch at once, at 8 bytes a value.
#' @inheritParams gpuCsv
#' @return An object of class `gpuQuery`. Nothing is read until it is used.
#' @examplesIf requireNamespace("RSQLite", quietly = TRUE)
#' database <- DBI::dbConnect(RSQLite::SQLite())
#' DBI::dbWriteTable(database, "quakes", quakes)
#' deep <- gpuQuery(database, "SELECT * FROM quakes WHERE depth > ?", params = list(100))
#' gpuLm(mag ~ depth + stations, deep)
#' DBI::dbDisconnect(database)
#' @export
gpuQuery <- function(connection, statement, transform = NULL, ..., chunkBytes = 2^26) {
  entry_point({
    source <- new_source("gpuQuery", "DBI", transform, chunkBytes, arguments = list(...))
    if (!inherits(connection, "DBIConnection")) {
      abort_argument("connection", "must come from DBI::dbConnect(), not be ", class(connection)[1])
    }
    if (!is.character(statement) || length(statement) != 1L || is.na(statement)) {
      abort_argument("statement", "must be one query, as text")
    }
    unknown <- setdiff(...names() %or% character(...length()), c("params", "immediate"))
    if (length(unknown)) {
      abort_input("`...` may have `params` and `immediate`, but not `", unknown[1], "`")
    }
    replace(source, c("connection", "statement"), list(connection, as.character(statement)))
  })
}

#' @export
print.gpuQuery <- function(x, ...) {
  chkDots(...)
  cat("<gpuQuery: ", toString(x$statement, 200), ">\n", sep = "")
  invisible(x)
}

send_query <- function(source, statement) {
  do.call(DBI::dbSendQuery, c(list(source$connection, statement), source$arguments))
}

# The `statement` for the needed columns alone, and the `names` of all. A query stays as it is if it
# cannot stand within another, or if its order matters, which a database may then disregard.
narrowed_query <- function(source, request) {
  inner <- sub(";\\s*$", "", source$statement)
  select <- function(columns, ...) paste0("SELECT ", columns, " FROM (\n", inner, "\n) q", ...)
  heading <- function() {
    result <- send_query(source, select("*", " WHERE 0 = 1"))
    on.exit(DBI::dbClearResult(result))
    names(DBI::dbFetch(result))
  }
  is_narrow <- !is.null(request$columns) && !request$in_order
  names <- if (is_narrow) unless_failing(heading(), function(error) NULL)
  if (is.null(names) || anyDuplicated(names)) {
    return(source["statement"])
  }
  needed <- DBI::dbQuoteIdentifier(source$connection, names[needed_columns(names, request)])
  list(statement = select(toString(needed)), names = names)
}

#' @rawNamespace S3method(each_chunk, gpuQuery, each_query_chunk)
each_query_chunk <- function(source, request, visit) {
  asking <- function(expr) as_reader_error("the query failed", expr)
  if (!asking(DBI::dbIsValid(source$connection))) {
    abort_input("the connection of the query is closed. Open one, and fit the model again")
  }
  query <- narrowed_query(source, request)
  result <- asking(send_query(source, query$statement))
  on.exit(if (DBI::dbIsValid(result)) DBI::dbClearResult(result))
  done <- 0
  rows <- min(chunk_rows(source, request, 8), 1000)
  # Another query on the connection may close this one, which must not pass for its end.
  while (nrow(frame <- asking(DBI::dbFetch(result, rows)))) {
    data <- as.list(frame)[needed_columns(names(frame), request)]
    place <- sprintf("rows %.0f to %.0f of the query", done + 1, done + nrow(frame))
    chunk <- list(data = data, names = query$names %or% names(frame), position = c(1, done))
    if (!visit(c(chunk, place = place))) {
      break
    }
    done <- done + nrow(frame)
    rows <- chunk_rows(source, request, ncol(frame))
  }
}
