skip_if_not_installed("sandwich")
withr::local_options(gpurs.device = "cpu")

for (package in c("RSQLite", "duckdb")) {
  test_that(paste("a query of", package, "gives the fits in memory"), {
    data <- transform(
      panel_data(),
      row = 1:240,
      late = ifelse(1:240 > 200, z, NA),
      whole = c(1:239, 0.5)
    )
    names(data)[names(data) == "size"] <- "the \"size\""
    database <- local_database(package, data)
    statement <- "SELECT *, firm * 10000000000 AS big FROM t ORDER BY row DESC -- last first"
    data <- decoded_columns(DBI::dbGetQuery(database, statement))
    for (bytes in c(700, 1e6)) {
      query <- gpuQuery(database, statement, chunkBytes = bytes)
      expect_source_of(query, data, y ~ g + flag + poly(x, 2) + big + log(whole) + `the "size"`)
      expect_source_of(query, data, y ~ late)
    }
    kept <- function(d) transform(d[d$flag > 0, ], v = as.integer(factor(name)))
    query <- gpuQuery(
      database,
      "SELECT * FROM t WHERE x > ?;",
      kept,
      params = list(2),
      chunkBytes = 4000
    )
    data <- DBI::dbGetQuery(database, "SELECT * FROM t WHERE x > 2")
    expect_source_of(query, kept(data), y ~ v + g)
    expect_output(print(query), "gpuQuery: SELECT")
    skip_on_cran()
    local_workers()
    expect_as_joined(gpuLm(y ~ v, query), lm(y ~ v, kept(data)))
  })

  test_that(paste("a query of", package, "must give the same rows again, in any order"), {
    database <- local_database(package, mtcars)
    shuffled <- gpuQuery(database, "SELECT * FROM t ORDER BY random()", chunkBytes = 200)
    expect_as_joined(gpuLm(mpg ~ scale(wt), shuffled), lm(mpg ~ scale(wt), mtcars))
    drawn <- gpuQuery(database, "SELECT mpg, random() * 1.0 AS x FROM t")
    expect_input_error(gpuLm(mpg ~ scale(x), drawn), "the data has changed")
    query <- gpuQuery(database, "SELECT * FROM t")
    fit <- gpuLm(mpg ~ wt + hp, query)
    DBI::dbExecute(database, "UPDATE t SET wt = wt + 1e-6 WHERE mpg = 33.9")
    expect_input_error(vcov(fit, cluster = ~cyl), "the data has changed")
    expect_input_error(add1(fit, ~ . + qsec), "the data has changed")
    DBI::dbExecute(database, "DELETE FROM t WHERE cyl = 6")
    expect_identical(nobs(update(fit, . ~ . - hp)), 25)
  })

  test_that(paste("a query of", package, "fetches only what is needed, and leaves nothing open"), {
    database <- local_database(package, mtcars)
    query <- gpuQuery(database, "SELECT * FROM t", chunkBytes = 100)
    narrow <- narrowed_query(query, list(columns = c("wt", "other"), in_order = FALSE))
    expect_named(DBI::dbGetQuery(database, narrow$statement), "wt")
    expect_input_error(gpuLm(mpg ~ none, query), "no column `none` among mpg, cyl")
    expect_input_error(gpuLm(mpg ~ log(am), query), "rows 3 to .* of the query.*infinite")
    expect_input_error(
      gpuLm(mpg ~ wt, gpuQuery(database, "SELECT * FROM none")),
      "the query failed.*none"
    )
    expect_no_warning(DBI::dbGetQuery(database, "SELECT 1"))
    saved <- unserialize(serialize(gpuLm(mpg ~ wt, query), NULL))
    expect_equal(predict(saved, mtcars), fitted(lm(mpg ~ wt, mtcars)))
    expect_input_error(vcov(saved, type = "HC0"), "connection|the query failed")
  })
}

test_that("DuckDB's own types have their values", {
  database <- local_database("duckdb", data.frame(k = 1:40, y = sin(1:40)))
  statement <- "SELECT y, CAST(k / 7 AS DECIMAL(9, 2)) AS cents, CAST(k * k AS HUGEINT) AS huge,
    to_timestamp(1.7e9 + k * k * k) AS moment,
    CAST(['z', 'm', 'a'][k % 3 + 1] AS ENUM('z', 'm', 'a')) AS kind FROM t"
  formula <- y ~ cents + huge + I(as.POSIXlt(moment)$hour) + kind
  expect_source_of(
    gpuQuery(database, statement, chunkBytes = 300),
    DBI::dbGetQuery(database, statement),
    formula
  )
})

test_that("a query that another one closes is an error, and so are bad arguments", {
  database <- local_database("RSQLite", mtcars)
  looked_up <- function(d) transform(d, wt = wt * DBI::dbGetQuery(database, "SELECT 1")[[1]])
  query <- gpuQuery(database, "SELECT * FROM t", looked_up, chunkBytes = 200)
  expect_input_error(gpuLm(mpg ~ wt, query), "the query failed")
  expect_input_error(gpuQuery("file", "SELECT 1"), "`connection`")
  expect_input_error(gpuQuery(database, c("a", "b")), "`statement`")
  expect_input_error(gpuQuery(database, "SELECT 1", rows = 5), "`rows`")
})

test_that("a package that is missing is named", {
  expect_input_error(
    new_source("gpuParquet", "no.such", NULL, 1),
    "gpuParquet\\(\\) needs the no.such package. Run"
  )
})

test_that("a package that does not load is not called missing", {
  library <- withr::local_tempdir()
  dir.create(file.path(library, "damaged"))
  writeLines(c("Package: damaged", "Version: 1.0"), file.path(library, "damaged", "DESCRIPTION"))
  withr::local_libpaths(library, "prefix")
  expect_input_error(new_source("gpuParquet", "damaged", NULL, 1), "installed but does not load")
})
