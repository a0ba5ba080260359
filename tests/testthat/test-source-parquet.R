skip_if_not_installed("arrow")
skip_if_not_installed("sandwich")

# Each kind of source that arrow gives for the same files.
arrow_sources <- function(files) {
  dataset <- arrow::open_dataset(files)
  list(
    gpuParquet(files),
    gpuParquet(files, chunkBytes = 900),
    dataset,
    arrow::as_arrow_table(dataset)
  )
}

test_devices("files, datasets and tables give the fits in memory", {
  data <- panel_data()
  files <- local_parquet_files(split(data, rep(1:3, each = 80)), chunk_size = 30)
  for (source in arrow_sources(files)) {
    expect_source_of(source, data, y ~ x + g + flag + gappy + factor(year) + splines::ns(z, 2))
  }
  kept <- function(d) transform(d[d$x > 1.5, ], v = as.integer(factor(name)))
  expect_source_of(gpuParquet(files, kept, chunkBytes = 5000), kept(data), y ~ v + g)
  expect_output(print(gpuParquet(files)), "gpuParquet of .*: 1.parquet, 2.parquet")
})

withr::local_options(gpurs.device = "cpu")

test_that("dictionaries that differ between files have their levels in order of appearance", {
  parts <- lapply(list(c("m", "b"), c("z", "b", "a"), c("a", "c", "m")), function(levels) {
    data.frame(y = sin(1:12 + length(levels)), f = factor(rep_len(rev(levels), 12), levels))
  })
  files <- local_parquet_files(parts)
  data <- do.call(rbind, parts)
  for (source in arrow_sources(files)) {
    expect_source_of(source, data, y ~ f)
    expect_source_of(source, data, y ~ as.integer(f))
  }
  skip_on_cran()
  local_workers()
  expect_source_of(gpuParquet(files), data, y ~ f)
})

test_that("folders give columns", {
  data <- transform(panel_data(), g = replace(paste(g, "/\u00e9"), 1:9, NA))
  folder <- withr::local_tempdir()
  arrow::write_dataset(data, folder, partitioning = c("year", "g"))
  file.create(file.path(folder, c("_SUCCESS", ".hidden")))
  data <- as.data.frame(arrow::Scanner$create(arrow::open_dataset(folder))$ToTable())
  files <- sort(dir(folder, "parquet$", full.names = TRUE, recursive = TRUE), method = "radix")
  for (source in list(gpuParquet(folder), gpuParquet(files), arrow::open_dataset(folder))) {
    expect_source_of(source, as.data.frame(data), y ~ x + year + g)
    expect_as_joined(gpuLm(year ~ g, source), lm(year ~ g, data))
  }
})

test_that("64-bit integers, decimals, times and nulls have their values", {
  n <- 40
  data <- data.frame(y = sin(1:n), big = c(1:20, 2^33 * 1:20), cents = round(cos(1:n), 2))
  data$at <- as.POSIXct("2024-03-30", "Europe/Paris") + 3600 * (1:n)^1.2 %/% 1
  data$day <- as.Date("2024-01-01") + (1:n * 7) %% 11
  data$late <- c(rep(NA, 20), sqrt(1:20))
  table_of <- function(rows, zone) {
    table <- arrow::arrow_table(data[rows, ])
    table$big <- table$big$cast(arrow::int64())
    table$cents <- table$cents$cast(arrow::decimal128(10, 2))
    table$at <- table$at$cast(arrow::timestamp("ms", zone))
    table$ReplaceSchemaMetadata(NULL)
  }
  tables <- list(table_of(1:20, "Europe/Paris"), table_of(21:40, "Asia/Tokyo"))
  tables[[1]]$late <- arrow::Array$create(rep(NA, 20), arrow::null())
  files <- local_parquet_files(tables)
  for (source in list(gpuParquet(files), gpuParquet(files, identity, chunkBytes = 200))) {
    expect_source_of(source, data, y ~ big + cents + day + I(as.POSIXlt(at)$hour))
    expect_source_of(source, data, y ~ log(big) + late)
  }
  ids <- data.frame(y = 1:6, id = bit64::as.integer64("9007199254740992") + rep(0:1, 3))
  expect_equal(coef(gpuLm(y ~ factor(id), gpuParquet(local_parquet_files(list(ids)))))[[2]], 1)
})

test_that("only the needed columns are read, also beside nested ones", {
  data <- data.frame(y = sin(1:9), x = 1:9, g = c("a", "b", "c"))
  nested <- arrow::arrow_table(
    pair = data.frame(a = 1:9, b = 9:1),
    items = lapply(1:9, seq_len),
    data
  )
  file <- local_parquet_files(list(nested))
  request <- list(columns = c("g", "y"), is_brief = FALSE)
  for (source in arrow_sources(file)) {
    expect_as_joined(gpuLm(y ~ x + g, source), lm(y ~ x + g, data))
    each_chunk(as_source(source), request, function(chunk) {
      is.null(expect_named(chunk$data, c("y", "g")))
    })
  }
  counted <- function(d) transform(d[c("y", "x")], n = lengths(d$items) + d$pair$b^2)
  expect_equal(
    coef(gpuLm(y ~ n, gpuParquet(file, counted))),
    coef(lm(y ~ n, transform(data, n = x + (10 - x)^2)))
  )
  expect_named(
    coef(gpuLm(y ~ ., gpuParquet(file, col_select = c("y", "x")))),
    c("(Intercept)", "x")
  )
})

test_that("workers divide the row groups, and leave a dataset to this process", {
  skip_on_cran()
  data <- panel_data()
  files <- local_parquet_files(list(data[1:200, ], data[201:240, ]), chunk_size = 20)
  for (count in 1:7) {
    firms <- NULL
    for (part in divide_source(gpuParquet(files), count)) {
      each_chunk(part, list(is_brief = FALSE), \(chunk) {
        !is.null(firms <<- c(firms, chunk$data$firm))
      })
    }
    expect_identical(firms, data$firm)
  }
  local_workers()
  for (source in arrow_sources(files)[2:3]) {
    expect_source_of(source, data, y ~ scale(x) + g)
  }
})

test_that("a dplyr query is a source, and an unchanged script takes a dataset", {
  skip_if_not_installed("dplyr")
  data <- panel_data()
  dataset <- arrow::open_dataset(local_parquet_files(split(data, rep(1:3, each = 80))))
  query <- dplyr::mutate(dplyr::filter(dataset, x > 1.5), v = x * z)
  expect_source_of(query, transform(data[data$x > 1.5, ], v = x * z), y ~ v + g)
  sums <- dplyr::arrange(
    dplyr::summarise(dplyr::group_by(query, firm), y = sum(y), v = sum(v)),
    firm
  )
  expect_source_of(sums, as.data.frame(sums), y ~ v)
  expect_as_joined(withGpu(lm(y ~ x, dataset)), lm(y ~ x, data))
  expect_s3_class(withGpu(lm(y ~ v, query)), "lm")
})

test_that("what cannot be read is named, and a changed file is noticed", {
  files <- local_parquet_files(list(mtcars[1:16, ], mtcars[17:32, ]))
  expect_input_error(gpuParquet("absent"), "no file \"absent\"")
  expect_input_error(gpuParquet(withr::local_tempdir()), "has no files")
  expect_input_error(gpuParquet(files, sep = ","), "`...` must be empty")
  expect_input_error(
    gpuLm(mpg ~ wt, gpuParquet(files, col_select = "none")),
    "`col_select` names `none`"
  )
  expect_input_error(
    gpuLm(mpg ~ none, gpuParquet(files)),
    "1.parquet.*no column `none` among mpg, cyl"
  )
  fit <- gpuLm(mpg ~ wt, gpuParquet(files))
  writeLines("mpg,wt", files[2])
  expect_input_error(vcov(fit, type = "HC0"), "2.parquet\" has changed")
  expect_input_error(gpuLm(mpg ~ wt, gpuParquet(files)), "2.parquet\": arrow cannot read it")
  saved <- unserialize(serialize(gpuLm(mpg ~ wt, arrow::arrow_table(mtcars)), NULL))
  expect_equal(predict(saved, mtcars), fitted(lm(mpg ~ wt, mtcars)))
  expect_input_error(vcov(saved, type = "HC0"), "arrow cannot read it")
})
