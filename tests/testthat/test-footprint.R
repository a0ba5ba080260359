# A replacement takes at most 1.5 times the memory of R's own call, and 64 MB.
skip_on_cran()
skip_if_not(has_forks() && file.exists("/proc/self/clear_refs"), "needs Linux")

test_devices("replacements copy nothing that R does not copy", {
  excess <- in_new_process(
    function(device) {
      options(gpurs.device = device)
      megabytes <- function(field) {
        as.double(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1024
      }
      long <- `dim<-`(runif(1.5e7), c(1.5e5, 100))
      gaps <- replace(long, 1:9, NA)
      wide <- t(long)
      short <- long[1:10, rep(1:100, 40)]
      vector <- c(long)
      fit <- lm(long[1:2600, 1] ~ gl(1800, 1, 2600))
      # Each with the megabytes that R's own call takes: those of its result.
      calls <- list(
        "cor(long)" = 0,
        "cov(gaps, use = 'complete')" = 0,
        "cor(gaps, use = 'pairwise')" = 0,
        "cor(vector, vector)" = 0,
        "cor(short)" = 8 * 4000^2 / 2^20,
        "scale(long, FALSE, FALSE)" = 0,
        "dist(wide)" = 0,
        "hclust(dist(wide))" = 0,
        "hatvalues(fit)" = 0
      )
      useGpu()
      excess <- function(code, own) {
        # The first call may start the card, or a library.
        eval(str2lang(code))
        gc()
        cat("5", file = "/proc/self/clear_refs")
        before <- megabytes("^VmRSS")
        eval(str2lang(code))
        megabytes("^VmHWM") - before - 1.5 * own
      }
      unlist(Map(excess, names(calls), calls))
    },
    list(device)
  )
  expect_identical(names(excess)[excess > 64], character())
})

test_that("fits too many to hold are refused before they take memory", {
  skip_if_not_installed("Matrix")
  skip_if(Sys.which("prlimit") == "", "needs prlimit")
  seen <- in_new_process(
    function(leave_only) {
      responses <- Matrix::sparseMatrix(1, 1, x = 1, dims = c(100, 1e7))
      data <- data.frame(x = rnorm(100), g = gl(10, 10))
      leave_only(5e8)
      refusal <- tryCatch(gpuGlmMany(~ x + g, data = data, responses = responses), error = class)
      list(refusal[1], dim(coef(gpuGlmMany(~x, data = data, responses = responses[, 1:3]))))
    },
    list(leave_only),
    c(GPURS_DEVICE = "cpu")
  )
  expect_identical(seen, list("gpurs_error_memory", 2:3))
})
