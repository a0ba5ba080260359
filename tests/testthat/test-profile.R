test_devices("each replaced call has a row, with its size, device and reason", {
  x <- gaussian_matrix(900, 60)
  profile <- gpuProfile({
    fit <- lm(x[, 1] ~ x[, -1])
    apart <- dist(x)
    hclust(apart)
    qr(x, LAPACK = TRUE)
    scale(structure(data.frame(x), class = c("survey", "data.frame")))
    "the value"
  })
  calls <- profile$calls
  expect_identical(profile$value, "the value")
  # R's own scale() calls these.
  expect_identical(calls$call[-(1:6)], c("sweep", "apply", "sweep"))
  expect_equal(sum(calls$seconds, profile$outside$seconds), profile$seconds)
  expect_equal(sum(calls$seconds), sum(calls$total[calls$depth == 0]))
  calls <- calls[1:6, ]
  expect_identical(calls$call, c("lm", "lm.fit", "dist", "hclust", "qr", "scale"))
  expect_identical(calls$depth, c(0L, 1L, 0L, 0L, 0L, 0L))
  expect_identical(calls$size, c(rep("900 x 60", 3), "900 x 900", "900 x 60", "900 x 60"))
  expect_identical(calls$device, c(rep(device, 4), "R", "R"))
  expect_true(all(mapply(grepl, c(rep("gpurs.device", 4), "LINPACK", "class"), calls$reason)))
  expect_false(is.unsorted(calls$start))
  expect_output(print(profile), "hclust +900 x 900 +1 .*Other R code")
  withr::local_pdf(NULL)
  expect_identical(plot(profile, main = "A title", xlab = "Time"), profile)
})

test_that("the rest of the time goes to R's functions, within the user's own", {
  spin <- function(work) {
    began <- proc.time()[[1]]
    while (proc.time()[[1]] < began + 0.3) {
      work()
    }
  }
  x <- withr::with_seed(1, runif(1e5))
  sorting <- function() sapply(1:2, function(k) quantile(x))
  outside <- gpuProfile(spin(sorting))$outside
  expect_identical(unlist(outside[1, 1:2]), c(call = "quantile", within = "spin"))
})

test_that("a profile of nothing prints and plots, and an error ends the sampling", {
  profile <- gpuProfile(NULL)
  expect_identical(nrow(profile$calls), 0L)
  expect_output(print(profile), "Replaced calls took 0.000 s")
  withr::local_pdf(NULL)
  expect_silent(plot(profile))
  expect_error(gpuProfile(stop("halt")), "halt")
  expect_length(dir(tempdir(), "^profile"), 0)
})

test_that("clean-up inside a replaced function still happens", {
  contrasts <- getOption("contrasts")
  profile <- at_any_size(gpuProfile(aov(yield ~ N + Error(block), npk)))
  expect_identical(profile$calls$call[1], "aov")
  expect_identical(getOption("contrasts"), contrasts)
})

test_devices("a script's lines are ranked, each with what ran, where, why and what to do", {
  script <- withr::local_tempfile(fileext = ".R")
  writeLines(
    c(
      "repeating <- function(code) {",
      "  until <- Sys.time() + 0.4",
      "  while (Sys.time() < until) code()",
      "}",
      "d <- data.frame(x = rnorm(200), y = 0:1); x <- runif(2e6); m <- diag(700) + 1",
      "repeating(function() for (k in 1:20) glm(y ~ x, binomial, d))",
      "repeating(function() sum(besselK(x, 2) * 2))",
      "repeating(function() m %*% m)",
      "Sys.sleep(1.2)",
      "'the value'"
    ),
    script
  )
  withr::defer(rm(list = c("repeating", "d", "x", "m"), envir = globalenv()))
  # Small fits are left to R unless the card is forced.
  withr::local_options(gpurs.device = if (device == "gpu") "auto" else device)
  profile <- gpuProfile(script)
  lines <- profile$lines
  at <- function(line) {
    as.list(lines[lines$line == line & basename(lines$file) %in% basename(script), ])
  }
  expect_identical(profile$value, "the value")
  expect_equal(sum(lines$seconds), profile$seconds)
  expect_false(is.unsorted(-lines$seconds))
  expect_identical(
    at(9)[c("code", "ran", "device")],
    list(code = "Sys.sleep(1.2)", ran = "Sys.sleep", device = "R")
  )
  expect_match(at(6)$advice, "gpuGlmMany")
  expect_identical(at(7)[c("ran", "device")], list(ran = "arithmetic", device = "cpu"))
  expect_match(at(8)$ran, "%*%", fixed = TRUE)
  expect_true(at(8)$reason %in% profile$blas$reason)
  expect_lte(sum(profile$calls$call == "glm" & profile$calls$seconds < 0.02), 20)
  expect_output(print(profile), "line 6: repeating.*What to do: gpuGlmMany")
  withr::local_pdf(NULL)
  expect_silent(plot(profile))
  expect_silent(plot(profile, by = "time"))
  expect_input_error(gpuProfile("no such script.R"), "does not exist")
})

test_that("sampling disturbs no wait for another process", {
  skip_on_os("windows")
  cluster <- parallel::makeCluster(1)
  withr::defer(parallel::stopCluster(cluster))
  waits <- gpuProfile(list(
    parallel::clusterEvalQ(cluster, is.null(Sys.sleep(0.3)))[[1]],
    parallel::mccollect(parallel::mcparallel(is.null(Sys.sleep(0.3))))[[1]],
    system("sleep 0.3; echo TRUE", intern = TRUE) == "TRUE"
  ))
  expect_identical(waits$value, list(TRUE, TRUE, TRUE))
})

test_that("code that is in no file is ranked by its statements", {
  lines <- eval(str2lang("gpuProfile({ 1 + 1; Sys.sleep(0.3) })"))$lines
  expect_identical(
    as.list(lines[1, 1:3]),
    list(file = NA_character_, line = 2L, code = "Sys.sleep(0.3)")
  )
})
