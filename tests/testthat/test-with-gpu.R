# Runs code at the top level of a new process. There `is_ours(code)` says whether gpurs took it.
at_top_level <- function(code) {
  in_new_process(arguments = list(as.expression(substitute(code))), function(code) {
    state <- gpurs:::reach
    state$least <- 0
    is_ours <- function(code) {
      before <- state$taken
      code
      state$taken > before
    }
    assign("is_ours", is_ours, globalenv())
    eval(code[[1]], globalenv())
  })
}

test_that("assignments land in the caller, own functions win, and nothing stays altered", {
  withr::local_options(gpurs.device = "cpu")
  path <- search()
  dist <- function(x) "mine"
  withGpu({
    result <- dist(1:3)
    cor <- function(...) "also mine"
    other <- cor(cars)
    anova(fit <- lm(mpg ~ wt, mtcars))
  })
  expect_identical(c(result, other), c("mine", "also mine"))
  expect_identical(environment(formula(fit)), environment())
  expect_error(withGpu(withGpu(stop("halt"))), "halt")
  expect_invisible(withGpu(invisible(1)))
  expect_identical(lm, stats::lm)
  expect_identical(search(), path)
})

test_that("bad arguments are refused before the code runs", {
  expect_input_error(withGpu(stop("ran"), packages = "no.such.package"), "no.such.package")
  expect_input_error(withGpu(stop("ran"), packages = 1), "packages")
  expect_input_error(withGpu(stop("ran"), compare = NA), "compare")
  expect_input_error(gpuProfile(stop("ran"), pakages = "MASS"), "pakages")
  expect_input_error(useGpu("yes"), "`on`")
  expect_false(useGpu(FALSE))
})

test_that("sourced scripts are reached, from a function too", {
  script <- withr::local_tempfile(lines = "(function(x) solve(x))(diag(2))")
  profile <- at_any_size(gpuProfile(source(script)$value))
  expect_identical(profile$value, diag(2))
  expect_identical(profile$calls$call[profile$calls$device != "R"], "solve")
})

test_that("useGpu() lasts until it is switched off, and changes no namespace", {
  skip_if_not_installed("MASS")
  seen <- at_top_level({
    bindings <- function() {
      homes <- lapply(c("base", "stats", "MASS"), asNamespace)
      # Reading a method may load its package, which adds others to the table.
      functions <- function(home) Filter(is.function, mget(ls(home, all.names = TRUE), home))
      lapply(c(homes, lapply(homes, `[[`, ".__S3MethodsTable__.")), functions)
    }
    own <- compiler::cmpfun(function() stats::cor(solve(diag(2))))
    invisible(gpuCor(cars))
    before <- bindings()
    path <- search()
    settings <- c(useGpu(), useGpu())
    on <- c(
      is_ours(own()),
      is_ours(diag(2) %*% diag(2)),
      is_ours(confint(MASS::glm.nb(Days ~ Sex, MASS::quine))),
      is_ours(withGpu(chol(diag(2)))),
      is_ours(chol(diag(2)))
    )
    after <- bindings()
    useGpu(FALSE)
    is_same <- identical(before, Map(function(now, then) now[names(then)], after, before))
    list(settings, on, is_ours(own()), identical(search(), path), is_same)
  })
  expect_identical(seen, list(c(FALSE, TRUE), rep(TRUE, 5), FALSE, TRUE, TRUE))
})

test_that("packages that are attached later neither hide it nor lose their methods", {
  skip_if_not_installed("MASS")
  skip_if_not_installed("Matrix")
  seen <- at_top_level({
    attach(cars)
    useGpu()
    detach()
    said <- capture.output(type = "message", {
      library(Matrix)
      base::library("stats4")
      require(MASS)
    })
    .S3method("hatvalues", "mine", function(model, ...) "registered")
    counts <- glm(Days ~ Sex, poisson, quine)
    on <- c(
      is_ours(solve(diag(2))),
      is_ours(chol(diag(2))),
      is_ours(confint(counts)),
      is_ours(glm.nb(Days ~ Sex, quine)),
      is(solve(Diagonal(2)), "Matrix"),
      !"cars" %in% search(),
      !any(grepl("withGpu", said))
    )
    useGpu(FALSE)
    c(on, hatvalues(structure(1, class = "mine")) == "registered", !"withGpu" %in% search())
  })
  expect_identical(seen, rep(TRUE, 9))
})

test_that("a method of the user's own wins over R's, as usual", {
  seen <- at_top_level({
    useGpu()
    drop1.glm <- function(object, ...) "mine"
    predict.special <- function(object, ...) -NextMethod()
    fit <- lm(mpg ~ wt, mtcars)
    special <- structure(fit, class = c("special", "lm"))
    list(drop1(glm(am ~ wt, binomial, mtcars)), all.equal(predict(special, mtcars), -fitted(fit)))
  })
  expect_identical(seen, list("mine", TRUE))
})

test_that("it works in knitr and in forked workers", {
  skip_if_not_installed("knitr")
  seen <- at_top_level({
    chunks <- c("useGpu()", "is_ours(drop1(lm(mpg ~ wt, mtcars)))")
    # The default device, png, is missing on servers without cairo.
    knitr::opts_chunk$set(dev = "pdf")
    page <- knitr::knit(text = paste0("```{r}\n", chunks, "\n```"), quiet = TRUE, envir = new.env())
    work <- function(k) is_ours(anova(glm(am ~ wt + hp, binomial, mtcars)))
    options(gpurs.device = "auto")
    forked <- unlist(parallel::mclapply(1:2, work, mc.cores = 2))
    useGpu(FALSE)
    within <- withGpu(unlist(parallel::mclapply(1:2, work, mc.cores = 2)))
    c(grepl("[1] TRUE", page, fixed = TRUE), forked, within, !work(1))
  })
  expect_identical(seen, rep(TRUE, 6))
})

test_devices("`packages` reaches into those packages, and only while it is asked to", {
  skip_if_not_installed("MASS")
  done <- function(...) with(at_any_size(gpuProfile(...))$calls, call[device != "R"])
  expect_true("svd" %in% done(fit <- MASS::lda(Species ~ ., iris), "MASS"))
  expect_equal(abs(fit$scaling), abs(MASS::lda(Species ~ ., iris)$scaling))
  expect_length(done(MASS::lda(Species ~ ., iris)), 0)
  skip_if_not_installed("pheatmap")
  withr::local_pdf(NULL)
  expect_true(all(c("dist", "hclust") %in% done(map <- pheatmap::pheatmap(swiss), "pheatmap")))
  expect_equal(map$tree_row, pheatmap::pheatmap(swiss)$tree_row)
})
