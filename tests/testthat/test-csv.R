skip_if_not_installed("data.table")

clean <- withr::with_seed(
  1,
  data.frame(
    y = round(rnorm(120), 3),
    x = round(runif(120), 3),
    g = sample(c("007", "b c", "two\nlines, \"quoted\""), 120, TRUE, c(1, 2, 2)),
    n = 1:120
  )
)
expected <- lm(y ~ x + g, clean)

as_lines <- function(data = clean, write = utils::write.csv, ...) {
  text <- textConnection(NULL, "w")
  on.exit(close(text))
  write(data, text, row.names = FALSE, ...)
  textConnectionValue(text)
}

fit_lines <- function(lines, ..., ending = "\n", open = file, formula = y ~ x + g, bytes = 400) {
  path <- file.path(withr::local_tempdir(), "100%s {trips}.csv")
  connection <- open(path, "wb")
  writeLines(lines, connection, ending, useBytes = TRUE)
  close(connection)
  gpuLm(formula, gpuCsv(path, ..., chunkBytes = bytes))
}

test_that("files as people save them give the clean file's fit", {
  lines <- as_lines()
  starts <- grep("^-?[0-9]", lines)
  for (bytes in c(1, 400, 1e6)) {
    fits <- list(
      fit_lines(lines, bytes = bytes),
      fit_lines(as_lines(write = utils::write.csv2), bytes = bytes),
      fit_lines(as_lines(write = utils::write.table, sep = ";", qmethod = "double"), bytes = bytes),
      fit_lines(
        as_lines(write = utils::write.table, sep = "\t", qmethod = "double"),
        bytes = bytes
      ),
      fit_lines(as_lines(clean[4:1]), bytes = bytes),
      fit_lines(c("Trips, by month", "", lines), bytes = bytes),
      fit_lines(c("\"Trips, by month\",,,", ",,,", lines), bytes = bytes),
      fit_lines(c("sep=;", as_lines(write = utils::write.csv2)), bytes = bytes),
      fit_lines(c("Trips", as_lines(write = utils::write.csv2)), bytes = bytes),
      fit_lines(replace(lines, 1, paste0("\ufeff", lines[1])), bytes = bytes),
      fit_lines(
        c(replace(lines, starts[c(2, 50)], paste0("\n", lines[starts[c(2, 50)]])), "", ""),
        bytes = bytes
      ),
      fit_lines(c(lines, ",,,", ",,,"), bytes = bytes),
      fit_lines(lines, open = gzfile, bytes = bytes),
      fit_lines(paste(lines, collapse = "\n"), ending = "", bytes = bytes),
      fit_lines(
        lines[-1],
        header = FALSE,
        col.names = names(clean),
        colClasses = list(character = 3),
        bytes = bytes
      ),
      fit_lines(c(rep("# note", 30), lines), skip = 30, bytes = bytes)
    )
    for (fit in fits) {
      # Names are not compared, as fread leaves a doubled quote doubled.
      expect_equal(unname(coef(fit)), unname(coef(expected)))
      expect_equal(nobs(fit), 120)
    }
    expect_equal(
      unname(coef(fit_lines(lines, ending = "\r\n", bytes = bytes))),
      unname(coef(expected))
    )
  }
})

test_that("a transform joins files whose names differ, and drops outliers", {
  files <- c(
    local_csv_files(clean[1:60, ]),
    local_csv_files(stats::setNames(clean[61:120, 4:1], c("N", "G", "X", "Y")))
  )
  tidy <- function(chunk) subset(stats::setNames(chunk, tolower(names(chunk))), abs(y) < 1.5)
  expect_as_joined(
    gpuLm(y ~ x * n, gpuCsv(files, tidy, chunkBytes = 300)),
    lm(y ~ x * n, tidy(clean))
  )
  expect_input_error(
    gpuLm(y ~ x, gpuCsv(files)),
    "part1.csv\", lines 1 to .*no column `y`, `x` among N, G"
  )
  expect_input_error(
    gpuLm(y ~ x, gpuCsv(files, function(chunk) stop("no luck"))),
    "part1.csv.*no luck"
  )
  expect_input_error(gpuLm(y ~ x, gpuCsv(files, nrow)), "must return a data frame")
  expect_output(print(gpuCsv(files)), "part1.csv, part1.csv")
})

test_that("damage anywhere is an error that names the file and the place", {
  lines <- as_lines(clean[c("y", "x", "n")])
  for (bytes in c(300, 1e6)) {
    for (line in c(2, 3, 50, 99:103, 115:121)) {
      fit <- function(text) fit_lines(replace(lines, line, text), formula = y ~ x, bytes = bytes)
      expect_input_error(
        fit("0.5,oops,1"),
        paste0("trips.*`x` has the text \"oops\" on line ", line)
      )
      expect_input_error(fit("0.5,0.1"), "trips[}].csv\", lines [0-9]+ to [0-9]+")
      expect_input_error(fit("0.5,0.1,3,4"), "trips[}].csv\", lines [0-9]+ to [0-9]+")
      expect_input_error(fit("0.5,0.1,\"3"), paste("trips.*line", line))
    }
  }
  expect_input_error(
    fit_lines(c(lines, "0.5,0."), formula = y ~ x),
    "line 122 has another number.*truncated"
  )
  expect_equal(
    nobs(fit_lines(replace(lines, 50, "0.5,oops,1"), formula = y ~ x, na.strings = "oops")),
    119
  )
  expect_input_error(fit_lines(character()), "is empty")
  expect_input_error(fit_lines(lines, ending = "\r"), "LF or CRLF")
  expect_input_error(fit_lines(lines, open = xzfile), "not plain text")
  expect_input_error(fit_lines(lines[1], formula = y ~ x), "no complete rows")

  file <- withr::local_tempfile()
  withr::with_connection(list(connection = gzfile(file, "w")), writeLines(lines, connection))
  writeBin(readBin(file, "raw", file.size(file) - 40), file)
  expect_input_error(gpuLm(y ~ x, gpuCsv(file)), "truncated")
})

test_that("bad arguments are named, and a path is never a command", {
  file <- local_csv_files(clean)
  expect_input_error(gpuCsv("echo a,b"), "no file \"echo a,b\"")
  expect_input_error(gpuCsv(character()), "files")
  expect_input_error(gpuCsv(file, "clean"), "transform")
  expect_input_error(gpuCsv(file, cmd = "ls"), "cmd")
  expect_input_error(gpuCsv(file, chunkBytes = 0), "chunkBytes")
})
