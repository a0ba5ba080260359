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
  expect_identical(calls$call, c("lm", "lm.fit", "dist", "hclust", "qr", "scale"))
  expect_identical(calls$depth, c(0L, 1L, 0L, 0L, 0L, 0L))
  expect_identical(calls$size, c(rep("900 x 60", 3), "900 x 900", "900 x 60", "900 x 60"))
  expect_identical(calls$device, c(rep(device, 4), "R", "R"))
  expect_true(all(mapply(grepl, c(rep("gpurs.device", 4), "LINPACK", "class"), calls$reason)))
  expect_false(is.unsorted(calls$start))
  expect_equal(sum(calls$seconds), sum(calls$total[calls$depth == 0]))
  expect_equal(sum(calls$seconds, profile$outside$seconds), profile$seconds)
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
