# Runs code at the top level of a new process. There `is_ours(code)` says whether gpurs took it.
at_top_level <- function(code) {
  in_new_process(arguments = list(as.expression(substitute(code))), function(code) {
    state <- gpurs:::acceleration
    state$takes_all <- TRUE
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

test_that("useGpu() lasts until it is switched off, and then all is as it was", {
  skip_if_not_installed("MASS")
  seen <- at_top_level({
    bindings <- function() {
      homes <- lapply(c("base", "stats", "MASS"), asNamespace)
      # Reading a method may load its package, which adds others to the table.
      functions <- function(home) {
        found <- Filter(is.function, mget(ls(home, all.names = TRUE), home))
        Map(list, found, lapply(found, gpurs:::native_contents))
      }
      lapply(c(homes, lapply(homes, `[[`, ".__S3MethodsTable__.")), functions)
    }
    own <- compiler::cmpfun(function() stats::cor(solve(diag(2))))
    invisible(gpuCor(cars))
    before <- bindings()
    path <- search()
    settings <- c(useGpu(), useGpu())
    on <- c(
      is_ours(own()),
      {
        diag(2) %*% diag(2)
        gpurs:::native_last_run()$operation == "Product"
      },
      is_ours(confint(MASS::glm.nb(Days ~ Sex, MASS::quine))),
      is_ours(withGpu(chol(diag(2)))),
      is_ours(chol(diag(2)))
    )
    useGpu(FALSE)
    after <- bindings()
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
    seen <- list(
      drop1(glm(am ~ wt, binomial, mtcars)),
      all.equal(predict(special, mtcars), -fitted(fit))
    )
    .S3method("model.matrix", "terms", function(object, ...) `[<-`(NextMethod(), , 1, 2))
    c(seen, all.equal(coef(lm(mpg ~ wt, mtcars)), coef(fit) / 2:1))
  })
  expect_identical(seen, list("mine", TRUE, TRUE))
})

test_that("it works in knitr and in forked workers", {
  skip_on_os("windows")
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

test_devices("every package is reached, whether `packages` names it or not", {
  skip_if_not_installed("MASS")
  done <- function(...) subset(at_any_size(gpuProfile(...))$calls, device != "R")
  for (packages in list(NULL, "MASS")) {
    calls <- done(fit <- MASS::lda(Species ~ ., iris), packages)
    expect_identical(unique(calls$package[calls$call == "svd"]), "MASS")
    expect_equal(fit$scaling, MASS::lda(Species ~ ., iris)$scaling)
  }
  skip_if_not_installed("pheatmap")
  withr::local_pdf(NULL)
  expect_true(all(c("dist", "hclust") %in% done(map <- pheatmap::pheatmap(swiss))$call))
  expect_equal(map$tree_row, pheatmap::pheatmap(swiss)$tree_row)
})

test_that("caret and AER give their own results", {
  # Loading caret asks the system for its time zone otherwise.
  withr::local_envvar(TZ = "UTC")
  skip_if_not_installed("caret")
  skip_if_not_installed("AER")
  seen <- at_top_level({
    train <- function() {
      set.seed(1)
      control <- caret::trainControl(number = 2)
      caret::train(iris[1:4], iris$Species, method = "lda", trControl = control)$results
    }
    instrumented <- function() vcov(AER::ivreg(mpg ~ wt | disp + hp, data = mtcars))
    ours <- list(withGpu(train(), packages = "caret"), withGpu(instrumented(), packages = "AER"))
    list(ours, list(train(), instrumented()))
  })
  expect_equal(seen[[1]], seen[[2]])
})

test_that("an error, an interrupt and unloading each put back every function and slot", {
  skip_on_os("windows")
  skip_if_not_installed("Matrix")
  seen <- at_top_level({
    contents <- gpurs:::native_contents
    code <- function() lapply(c(chol.default, stats::lm.fit, dyn.load, eigen@default), contents)
    # Each slot that is redirected counts.
    is_restored <- function() {
      identical(code(), before) && gpurs:::native_redirect_blas(FALSE) == 0 && !exists(".useGpu")
    }
    before <- lapply(c(chol.default, stats::lm.fit, dyn.load, base::eigen), contents)
    try(withGpu(stop(environmentName(loadNamespace("Matrix")))), silent = TRUE)
    after_error <- is_restored()
    interrupted <- tryCatch(
      withGpu({
        tools::pskill(Sys.getpid(), tools::SIGINT)
        Sys.sleep(60)
      }),
      interrupt = function(condition) is_restored()
    )
    useGpu()
    is_on <- !any(mapply(identical, code(), before))
    default <- eigen@default
    unloadNamespace("gpurs")
    slots <- .Call(getNativeSymbolInfo("wrap__native_redirect_blas", "gpurs"), FALSE)
    is_back <- identical(default@.Data, base::eigen, ignore.bytecode = FALSE)
    c(after_error, interrupted, is_on, slots == 0, is_back, !exists(".useGpu"), det(diag(600)) == 1)
  })
  expect_identical(seen, rep(TRUE, 7))
})

test_that("a replaced function is still R's own to look at, to compare and to save", {
  seen <- at_top_level({
    basis <- splines::bs
    copy <- unserialize(serialize(stats::glm.fit, NULL))
    fit <- function() predict(lm(dist ~ basis(speed, 5), cars), cars[c(1, 10, 20, 30), ])
    expected <- fit()
    useGpu()
    saved <- serialize(c(glm.fit, lm, base::chol2inv), NULL)
    same <- c(identical(copy, glm.fit), identical(deparse(copy), deparse(glm.fit)))
    list(c(same, all.equal(fit(), expected), is_ours(basis(rep(1:9, 9), 5))), saved)
  })
  expect_identical(seen[[1]], rep(TRUE, 4))
  expect_length(grepRaw("gpurs", seen[[2]]), 0)
  run <- function(saved) {
    f <- unserialize(saved)
    list(coef(f[[2]](dist ~ speed, cars)), f[[3]](diag(600)), "gpurs" %in% loadedNamespaces())
  }
  expect_identical(callr::r(run, seen[2]), list(coef(lm(dist ~ speed, cars)), diag(600), FALSE))
})

test_that("S3 and S4 dispatch stay R's own, and S4 defaults are reached", {
  seen <- at_top_level({
    scale.counts <- function(x, ...) "mine"
    setGeneric("cor")
    useGpu()
    setClass("Mine", representation(v = "numeric"))
    options(warn = 2)
    setMethod("predict", "Mine", function(object, ...) 1)
    setGeneric("dist")
    on <- c(
      identical(lapply(list(structure(diag(200), class = "counts")), scale), list("mine")),
      getGeneric("predict")@package == "stats",
      is_ours(cor(trees)),
      is_ours(dist(trees)),
      is_ours(eigen(diag(2)))
    )
    useGpu(FALSE)
    c(on, identical(dist@default@.Data, stats::dist, ignore.bytecode = FALSE))
  })
  expect_identical(seen, rep(TRUE, 6))
})

test_that("attaching gpurs hides no other package's function", {
  skip_if_not_installed("spam")
  skip_if_not_installed("callr")
  solution <- callr::r(function() {
    library(spam)
    library(gpurs)
    useGpu()
    factor <- chol(as.spam(diag(4) + 1))
    eval(quote(c(backsolve(r, forwardsolve(r, 1:4)))), list(r = factor), globalenv())
  })
  expect_equal(solution, solve(diag(4) + 1, 1:4))
})

test_that("workers that are other processes are reached, and are left as they were", {
  seen <- at_top_level({
    work <- function(k) {
      state <- asNamespace("gpurs")$acceleration
      before <- state$taken
      solve(diag(1024))
      state$taken > before && identical(getOption("gpurs.threads"), 1)
    }
    cluster <- parallel::makeCluster(1)
    options(gpurs.threads = 1)
    useGpu()
    on <- c(
      parallel::parSapply(cluster, 1:2, work),
      parallel::clusterEvalQ(cluster, (kept <- 2) == 2)[[1]],
      inherits(try(parallel::clusterCall(cluster, stop, "halt"), silent = TRUE), "try-error")
    )
    if (requireNamespace("future", quietly = TRUE)) {
      future::plan(future::cluster, workers = 1)
      on <- c(on, future::value(future::future(work(1))))
      future::plan(future::sequential)
    }
    useGpu(FALSE)
    off <- parallel::clusterEvalQ(cluster, c(exists(".useGpu"), getOption("gpurs.threads")))
    c(on, identical(off, list(FALSE)), !parallel::parSapply(cluster, 1, work))
  })
  expect_true(all(seen))
})

test_that("arguments are evaluated in R's order, at any size", {
  withr::local_options(gpurs.device = "cpu")
  x <- withr::with_seed(1, gaussian_matrix(300, 40))
  calls <- expression(
    cor(x, x),
    cov(x, x, "everything"),
    backsolve(diag(300), x),
    solve(diag(300), x),
    qr.coef(qr(x), x),
    qr.resid(qr(x), x),
    lm.fit(x, x[, 1]),
    lm.wfit(x, x[, 1], abs(x[, 2])),
    glm.fit(x, x[, 1]),
    hclust(dist(x), "single"),
    dist(x, "manhattan"),
    scale(x, FALSE),
    chol2inv(diag(3), 2L)
  )
  seen <- NULL
  for (call in calls) {
    noting <- function(k, value) {
      seen <<- c(seen, k)
      value
    }
    call[-1] <- Map(\(k, code) call("noting", k, code), seq_along(call[-1]), as.list(call[-1]))
    # The generics of gpurs evaluate the arguments that they dispatch on.
    call[[1]] <- get(as.character(call[[1]]), asNamespace("stats"))
    orders <- lapply(c(identity, withGpu, \(code) at_any_size(withGpu(code))), function(run) {
      seen <<- NULL
      run(eval(call))
      seen
    })
    expect_identical(orders[2:3], orders[c(1, 1)], label = toString(all.names(call)))
  }
})

test_that("an error of gpurs's own is reported, and R's result is given", {
  withr::local_options(gpurs.device = "cpu")
  row <- withGpu(replacements$dist)
  withr::defer(assign("dist", row, replacements))
  assign("dist", `[[<-`(row, "ours", function(...) stop("a slip")), replacements)
  expect_error(at_any_size(withGpu(dist(cars))), "a slip", class = "gpurs_error_internal")
  withr::local_envvar(GPURS_STOP_ON_BUG = NA)
  expect_warning(profile <- at_any_size(gpuProfile(dist(cars))), class = "gpurs_warning_internal")
  expect_identical(profile$value, dist(cars))
  expect_output(print(profile), "Errors of gpurs:\ngpurs failed in dist.*a slip")
  expect_no_warning(expect_error(at_any_size(withGpu(dist(cars, "nearest"))), "invalid"))
})

test_that("the help page has the table, and the table has what is replaced", {
  functions <- function(table) unlist(lapply(table, `[[`, "functions"))
  expect_setequal(functions(routine_table()), native_blas_routines())
  is_loaded <- vapply(replaced_packages, requireNamespace, NA, quietly = TRUE)
  targets <- withGpu(unlist(lapply(acceleration$homes, `[[`, "targets")))
  skip_if(!all(is_loaded), "some packages whose functions are replaced are absent")
  expect_setequal(functions(replacement_table()), names(targets))
  page <- tools::Rd_db("gpurs")$withGpu.Rd
  skip_if(is.null(page), "the help pages are not installed")
  lines <- strsplit(paste(as.character(page), collapse = ""), "\\item", fixed = TRUE)[[1]]
  bare <- function(text) gsub("\\\\[a-z]+|\\[=[^]]*\\]|[^[:alnum:]]", "", text)
  for (row in c(Filter(function(row) row$role != "caller", replacement_table()), routine_table())) {
    for (name in row$functions) {
      line <- lines[grepl(paste0("{", name, "} "), gsub("[,:]", " ", lines), fixed = TRUE)]
      says <- bare(paste(c(row$by, row$unless), collapse = " Falls back for "))
      expect_true(any(grepl(says, bare(line), fixed = TRUE)), label = name)
    }
  }
})
