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

test_that("chunks that are large enough to reuse memory give the same fit", {
  withr::local_options(gpurs.device = "cpu")
  data <- data.frame(y = rnorm(1000), x = rnorm(1000), note = strrep("a", 200))
  file <- local_csv_files(data)
  writeLines(c(readLines(file, 1), rep(readLines(file)[-1], 100)), file)
  fit <- gpuLm(y ~ x, gpuCsv(file, chunkBytes = 1e7))
  expect_equal(c(coef(fit), nobs(fit)), c(coef(lm(y ~ x, data)), 1e5))
})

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
      expect_equal(coef(fit), coef(expected))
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
  expect_equal(nobs(fit_lines(lines, ending = "\r", formula = y ~ x)), 120)
  expect_equal(nobs(fit_lines(c(lines, "\032"), formula = y ~ x)), 120)
  expect_input_error(fit_lines(lines, open = xzfile), "not plain text.*Excel")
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

test_that("quotes, encodings, row names and white space are read as they were written", {
  data <- data.frame(y = c(1, 2, 4, 8), g = c("b\"c", "\u00e9t\u00e9"))
  file <- withr::local_tempfile()
  expected <- coef(lm(y ~ g, data))
  write.csv(data, file, fileEncoding = "latin1")
  expect_coefficients(y ~ g, file, expected, encoding = "Latin-1")
  write.csv(data, file)
  expect_coefficients(y ~ g, file, expected)
  expect_equal(predict(gpuLm(y ~ g, gpuCsv(file)), read.csv(file)), fitted(lm(y ~ g, data)))

  for (separator in c(" ", "\t")) {
    write.table(cars, file, sep = separator)
    warnings <- capture_warnings(expect_coefficients(dist ~ ., file, coef(lm(dist ~ ., cars))))
    expect_match(warnings, "fread\\(\\) says: .*row names")
  }
  write.table(data.frame(y = c(1.5, 2, 4), x = c(2, 3, 7)), file, sep = ";", dec = ",")
  suppressWarnings(expect_coefficients(y ~ x, file, c(0.5, 0.5)))
  # A separator at the end of each row is not a sign of row names.
  ended <- local_text_files("y,x/1,2,/2,3,/4,5,")
  expect_input_error(gpuLm(y ~ x, gpuCsv(ended)), "end in a separator.*`fill = TRUE`")
  expect_coefficients(y ~ x, ended, c(-1, 1), fill = TRUE)

  expect_coefficients(y ~ g, local_text_files("g,y/a,1/a,2/  /b,3/\t/b,5/ "), c(1.5, 2.5))
  long <- data.frame(y = sin(1:3000), g = replace(rep(c("a", "b c"), 1500), 2000, "5\" by 3"))
  long$g[2500] <- "12\""
  write.table(long, file, row.names = FALSE)
  suppressWarnings(expect_coefficients(y ~ g, file, unname(coef(lm(y ~ g, long)))))
  expect_warning(gpuLm(y ~ g, gpuCsv(file)), "lines 1 to 3001, fread\\(\\) says: .*quoting")
})

test_that("the advice of a message works", {
  lines <- as_lines(clean[c("y", "x")])
  expected <- coef(lm(y ~ x, clean))
  follow <- function(lines, advice, ..., coefficients = expected) {
    for (bytes in c(300, 1e6)) {
      expect_input_error(fit_lines(lines, formula = y ~ x, bytes = bytes), advice)
      expect_equal(coef(fit_lines(lines, ..., formula = y ~ x, bytes = bytes)), coefficients)
    }
  }
  for (after in c(1, 2, 50, 110, 121)) {
    follow(append(lines, "# note", after), "give `comment.char = \"#\"`", comment.char = "#")
  }
  follow(append(lines, "0.5", 110), "line 111 .*`fill = TRUE`", fill = TRUE)
  follow(append(lines, "0.5,\"NA\"", 110), "line 111.*'\"NA\"'", na.strings = c("NA", "", "\"NA\""))

  late <- data.frame(y = sin(1:1001), x = c(1:1000, 0.5), name = "Doe, J")
  late$y <- round(100 * late$y)
  follow(
    as_lines(late, utils::write.csv2),
    "`x` has the text \"0,5\" on line 1002.*`dec = \",\"`",
    dec = ",",
    coefficients = coef(lm(y ~ x, late))
  )
})

test_that("every argument for fread is honoured, at any size of chunk", {
  data <- data.frame(y = round(sin(1:300), 3), "a b" = c(rep(0:1, 140), 1:20), check.names = FALSE)
  data$code <- c(rep(1:2, 125), rep("03", 50))
  data$on <- rep(0:1, each = 150)
  file <- withr::local_tempfile()
  write.csv(data, file, row.names = FALSE, quote = FALSE)
  for (settings in list(
    list(select = c("y", "code")),
    list(select = c(3, 1), colClasses = list(character = "code")),
    list(select = c(y = "numeric", code = "character")),
    list(select = list(numeric = 1, factor = 3)),
    list(drop = "on", check.names = TRUE),
    list(drop = 2, colClasses = c(code = "character")),
    list(colClasses = c("numeric", "NULL", "factor", NA)),
    list(col.names = c("y", "u", "v", "w"), colClasses = list(character = 3)),
    list(keepLeadingZeros = TRUE),
    list(logical01 = TRUE),
    list(na.strings = "2"),
    list(skip = "y,a", fill = TRUE, sep = ",", quote = ""),
    list(skip = 1, header = FALSE, col.names = c("y", "u", "v", "w"))
  )) {
    whole <- do.call(data.table::fread, c(file, settings))
    do.call(expect_coefficients, c(list(y ~ ., file, coef(lm(y ~ ., whole))), settings))
  }
  for (bytes in c(300, 1e6)) {
    fit <- function(...) gpuLm(y ~ ., gpuCsv(file, ..., chunkBytes = bytes))
    expect_input_error(fit(select = c("y", "absent")), "`select`.*absent")
    expect_input_error(fit(colClasses = c(y = "integer")), "`colClasses`")
    expect_input_error(fit(skip = "absent"), "`skip`")
  }
  expect_warning(gpuCsv(file, key = "y"), "`key` will be disregarded")
  expect_input_error(gpuCsv(file, sep = ", "), "`sep`")
  cat("1,1,1,1,1\n", file = file, append = TRUE)
  expect_input_error(gpuLm(y ~ ., gpuCsv(file, fill = TRUE, chunkBytes = 300)), "line 302")
})

test_that("text among numbers matters only in a column that may be used", {
  file <- local_text_files("y,x,other/1,1,1/2,3,oops/4,4,3")
  expect_length(coef(gpuLm(y ~ x, gpuCsv(file, function(d) d[d$x > 0, ]))), 2)
  kept <- function(d) d[[3]] > 2
  for (transform in c(function(d) d[kept(d), ], function(d) setNames(d, c("y", "z", "x")))) {
    expect_input_error(gpuLm(y ~ x, gpuCsv(file, transform)), "`other` has the text")
  }
})

test_that("dates and numbers that fread cannot read are not taken for categories", {
  days <- as.Date("2020-01-01") + 9 * 1:6
  spellings <- c(
    lapply(c("%d/%m/%Y", "%d.%m.%Y", "%Y/%m/%d 10:00", "%d %b %Y", "%B %d, %Y"), format, x = days),
    list(paste0("$", 1:6), paste0(1:6, ",000.5"), paste0(1:6, "%"), paste0(1:6, "\u00a0847,45"))
  )
  for (x in spellings[seq_len(length(spellings) - !l10n_info()[["UTF-8"]])]) {
    file <- local_csv_files(data.frame(y = sin(1:12), x))
    error <- expect_input_error(
      gpuLm(y ~ x, gpuCsv(file)),
      "`x` would be .* 6 categories.*`colClasses`"
    )
    expect_true(error$text %in% x)
    expect_no_warning(gpuLm(y ~ x, gpuCsv(file, colClasses = c(x = "character"))))
    expect_no_warning(gpuLm(y ~ factor(x), gpuCsv(file)))
  }
})

test_that("a transform may change its chunk in place", {
  rename <- function(d) data.table::setnames(data.table::setDT(d), "n", "m")
  file <- local_csv_files(clean)
  expect_coefficients(y ~ m, file, unname(coef(lm(y ~ n, clean))), rename)
})

test_that("numbers with many missing values are not taken for categories", {
  x <- rep(1:4, 25)
  for (mark in list("NULL", "\\N", ".", c("NULL", "n/a"))) {
    file <- local_csv_files(data.frame(y = sin(1:100), x = ifelse(1:100 %% 5 < 3, mark, x)))
    writeLines(gsub("\"", "", readLines(file)), file)
    for (formula in c(y ~ x, y ~ I(x > 2))) {
      expect_input_error(
        gpuLm(formula, gpuCsv(file, chunkBytes = 50)),
        "`x` has the text.*`na.strings`"
      )
    }
    expect_equal(nobs(gpuLm(y ~ x, gpuCsv(file, na.strings = mark))), 40)
  }
})

test_that("what could be read as other numbers or dates is refused", {
  refused <- c(
    "y;x/1;1.234/2;987/4;2.500" = "`x` has the value 1.234.*`dec",
    "y;x/1,5;1.234/2,5;987/4;2.500" = "`x` has the value 1.234.*`dec",
    "y,x/1,31-12-24/2,01-01-25/4,02-01-25" = "`x` has the date \"31-12-24\" .*`colClasses`",
    "y,x/1,2024-12-31/2,01-01-25/4,2025-01-02" = "`x` has the date \"01-01-25\" on line 3",
    "x,y/1.5,3,1/2.5,5,2/3.5,7,1" = "number of fields.*row names",
    "x,y/1,3,1/2,5,2/3,7,1" = "number of fields.*row names",
    "Source,Bank,/Updated,2024,/x,y,z,w/1,2,3,4/2,3,4,5" = "line 3 has another.*`skip`",
    "Source,Bank,/Updated,2024,/a,b,c/1,2,3" = "no column.*`skip`"
  )
  for (text in names(refused)) {
    expect_input_error(gpuLm(y ~ x, gpuCsv(local_text_files(text))), refused[[text]])
  }
  expect_coefficients(y ~ x, local_text_files("y;x/1;1.000/2;2.000"), c(0, 1), dec = ".")
  expect_coefficients(y ~ x, local_text_files("y;x/0.5;0.500/2;2.000"), c(0, 1))
  expect_coefficients(y ~ x, local_text_files("y,x/0,0001-01-01/1,0001-01-02"), c(719162, 1))
})

test_that("a time without a zone is a reading of the clock, in a file as in a data frame", {
  withr::local_timezone("America/New_York")
  data <- data.frame(at = as.POSIXct("2024-06-01") + 3600 * 0:49)
  data$y <- as.POSIXlt(data$at)$hour
  file <- local_csv_files(data)
  formula <- y ~ I(as.POSIXlt(at)$hour)
  expect_equal(unname(predict(gpuLm(formula, gpuCsv(file)), data)), data$y)
  expect_equal(predict(gpuLm(formula, chunks_of(data, 20)), gpuCsv(file)), data$y)
  # With a zone it is an instant.
  data.table::fwrite(data, file)
  expect_equal(predict(gpuLm(formula, chunks_of(data, 20)), gpuCsv(file)), data$y)
  fit <- gpuLm(as.numeric(at) ~ at, gpuCsv(file))
  expect_equal(unname(predict(fit, data)), as.numeric(data$at), tolerance = 1e-12)
})

test_that("a header may have the names that fread gives to columns without any", {
  data <- stats::setNames(cars, c("V1", "V2"))
  expect_coefficients(V1 ~ V2, local_csv_files(data), coef(lm(V1 ~ V2, data)))
})

test_that("each large chunk is freed before the next is parsed", {
  file <- withr::local_tempfile()
  lines <- paste(rep("1.5,2.5,3.5,4.5\n", 1000L), collapse = "")
  writeLines(c("a,b,c,d\n", rep(lines, 3200L)), file, sep = "")
  bytes <- 12e6
  used <- NULL
  request <- list(computed = "a", kinds = \(names) rep("", length(names)), is_brief = FALSE)
  note <- function(x) used <<- c(used, 8 * x["Vcells", "used"])
  suppressMessages(trace(
    "collect_garbage",
    exit = bquote(.(note)(returnValue())),
    print = FALSE,
    where = asNamespace("gpurs")
  ))
  withr::defer({
    suppressMessages(untrace("collect_garbage", where = asNamespace("gpurs")))
    keep_freed("chunks", 0)
  })
  each_chunk(gpuCsv(file, chunkBytes = bytes), request, function(chunk) length(chunk$data) == 4L)
  expect_gt(length(used), 3L)
  expect_lt(max(used) - used[1], bytes)
})
