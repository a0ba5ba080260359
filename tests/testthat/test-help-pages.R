# The value of each expression in the examples of a help page, with `changed` in force.
example_values <- function(code, changed) {
  env <- new.env(parent = list2env(changed, parent = globalenv()))
  withr::local_seed(1)
  lapply(code, function(expression) {
    capture.output(found <- outcome(withVisible(eval(expression, env))$value))
    if (inherits(found$value, "prcomp")) {
      found$value$call <- NULL
    }
    if (inherits(found$value, "try-error")) {
      found$value <- "an error"
    }
    if (is.function(found$value) || inherits(found$value, "proc_time")) NULL else plain(found)
  })
}

test_devices("the examples of base R's help pages agree when they run on ours", {
  skip_on_cran()
  withr::local_pdf(NULL)
  withr::local_options(show.error.messages = FALSE)
  ours <- list(
    chol = gpuChol,
    chol2inv = gpuChol2inv,
    backsolve = gpuBacksolve,
    forwardsolve = gpuForwardsolve,
    determinant = gpuDeterminant,
    det = function(x) with(gpuDeterminant(x), sign * exp(c(modulus))),
    eigen = gpuEigen,
    svd = gpuSvd,
    prcomp = gpuPrcomp,
    cov = gpuCov,
    scale = gpuScale
  )
  pages <- list(
    base = c("chol", "chol2inv", "backsolve", "det", "eigen", "svd", "scale"),
    stats = c("prcomp", "cor")
  )
  for (package in names(pages)) {
    for (page in pages[[package]]) {
      lines <- suppressWarnings(example(page, package, character.only = TRUE, give.lines = TRUE))
      skip_if(is.null(lines), "this R has no help pages")
      code <- parse(text = lines, keep.source = FALSE)
      expect_true(any(all.names(code) %in% names(ours)))
      expect_equal(example_values(code, ours), example_values(code, list()), label = page)
    }
  }
})
