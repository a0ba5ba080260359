#' Run unchanged code on gpurs
#'
#' `useGpu()` sends the heavy steps of the rest of a script to gpurs, and
#' `withGpu()` does so for one piece of code. That includes the steps inside
#' other packages, in R and in compiled code. Nothing in the code changes, and
#' the results are R's: the same tables, paths and warnings, in plain objects
#' that need no gpurs.
#'
#' The exceptions are signs that in R too turn on the last digit of the input: those
#' of some eigenvectors (see [gpuEigen()]), and in a balanced design those of a fit's
#' `effects`. Then [aov()] with an `Error()` term gives a stratum's residuals and
#' fitted values in another basis, though its tables and projections are the same.
#'
#' @section What changes in R:
#' While either is on, gpurs changes the R process in these ways.
#'
#' * The functions of the first list below get other code, in place. Every caller has
#'   it: packages loaded before or after, S3 and S4 dispatch, and `::`. They still
#'   print and compare as R's own, and your own function of such a name is left alone.
#' * R and the libraries of packages call gpurs for the routines of the second.
#'   This needs Linux or Windows.
#' * Your functions are compiled as they are used, and so are short ones of packages that
#'   work on large arrays. They print with R's usual `<bytecode>` line.
#' * The variable `.useGpu` is in `Autoloads`, on the search path.
#' * With glibc, up to 512 MB of freed memory is kept for reuse. A loop that makes large
#'   arrays gets a larger heap, by about a quarter of R's memory, so that garbage is
#'   collected less often.
#' * R's list of its oldest objects is kept in the order of their addresses, which
#'   shortens each full collection of garbage.
#' * Long loops run partly in forked copies of R: see "Loops".
#' * Once arithmetic has been fused, OpenBLAS's idle threads go to sleep sooner.
#' * Workers of parallel and future run each task within `withGpu()`, with your
#'   `gpurs.*` options where they have none, and without forks. A new process first loads gpurs.
#'
#' `useGpu(FALSE)`, the end of `withGpu()` and unloading gpurs undo all of that,
#' but that your functions stay compiled.
#'
#' `useGpu()` also starts the card in the background, so that it is ready by the
#' time that the script has read its data. Forked workers then use the CPU.
#'
#' @section Arithmetic:
#' An expression on arrays of 32,768 values or more runs in one threaded pass, with R's
#' bits, attributes and warnings. That holds for this code:
#'
#' * The code given to `withGpu()`, and files run by [source()], also one that itself calls
#'   `useGpu()`.
#' * The functions that such code uses, and those passed to [optim()], [apply()] and their kin.
#' * Any other function of yours from its second call, and loops at the top level.
#'
#' Other lines at the console or under `Rscript` are not seen. To fuse those too, run
#' `Rscript -e 'source("analysis.R")'`.
#'
#' An expression may have these parts:
#'
#' * Arithmetic, comparisons, `&`, `|`, `!`, `ifelse()`, `pmin()` and `pmax()`.
#' * `abs()`, `sign()`, `sqrt()`, `floor()`, `ceiling()`, `trunc()`, `is.na()`, `is.finite()`,
#'   `is.infinite()`, and the exponential, logarithmic, trigonometric and gamma functions.
#' * `dnorm()`, `pnorm()`, `qnorm()`, `plogis()`, `besselK()` and `besselI()`.
#' * `outer()`, `sweep()`, `diag()`, `%*%`, and rows and columns picked from a matrix.
#' * `sum()`, `mean()`, and row and column sums and means.
#'
#' R itself makes any other call, one on a value with a class, and one of a name that you have
#' redefined. The arithmetic around such a call is still fused. An expression that is the argument
#' of a large [chol()] or [solve()] runs on the card, whose `exp()` and `log()` may differ in the
#' last digit.
#'
#' @section Loops:
#' On x86-64 Linux, forked copies of R take a share of a loop that has about a second or more
#' to go. Results, output, warnings and random numbers are those of R alone. That holds for these:
#'
#' * [lapply()], [vapply()], [apply()], [mapply()] and purrr's `map()` family, wherever they are
#'   called. So it holds for [sapply()], [replicate()], `boot::boot()` and many others.
#' * `for` loops in the code that is listed under "Arithmetic", and in the packages' functions that
#'   such code calls or that those call. The loop must set its other variables before it reads
#'   them, and only add to its results, as in `x[i] <- v` or `x <- c(x, v)`. It may have no `break`.
#'
#' A fork can change nothing outside itself. R runs any iterations that do the following, and
#' [gpuProfile()] names most of these causes.
#'
#' * They change a variable, an option or a setting outside themselves.
#' * They use files, open connections, graphics or other programs.
#' * They call compiled code that may keep a state. gpurs lists some 70 packages that keep none.
#' * They use or return an object of compiled code, such as a whole fit of lme4.
#' * They give a warning or a message for which a handler around the loop waits, as knitr's does.
#' * They draw an amount of random numbers that cannot be foreseen. A [set.seed()] at the start of
#'   each iteration avoids that.
#' * They spend their time on the card, or in the threads of OpenMP or of OpenBLAS's LU.
#'
#' Forks compute on the CPU. Each takes memory of its own, usually 100 to 500 MB, and together they
#' take at most about half of what is free. `options(gpurs.fork = FALSE)` turns them off, and
#' `gpurs.threads` limits them. There are none if `gpurs.device` is `"gpu"`.
#'
#' @section R's functions:
#' R's own code runs for a small call, for complex numbers, for an argument of
#' another class, for input that gives an error, and in the cases listed.
#' Functions that call these gain too, such as [lm()], [glm()], [aov()], [step()],
#' [hatvalues()] and [cmdscale()]. Small calls of [lm()], [glm()] and their steps and
#' summaries give R's very object, with less bookkeeping.
#'
#' `r markdown_list(replacement_table())`
#'
#' If `gpurs.device` is `"gpu"` when `useGpu()` or `withGpu()` is called, your own
#' small calls of those that use a device go to the card too. Those of packages never do.
#'
#' @section The BLAS and LAPACK:
#' These serve `%*%`, [crossprod()], [tcrossprod()] and compiled code. A call goes
#' to the card if that is predicted to be faster, and cannot be interrupted. The
#' original routine runs for a call of under 30 million operations, for one from
#' another thread than R's, for values that are not finite, if the card fails or has
#' no room, and in the cases listed. Where R has its slow reference BLAS, as on most
#' Windows and macOS machines, the faer library takes the CPU's calls from a million
#' operations on.
#'
#' On macOS no routine is replaced, as [gpuInfo()] says. There `%*%` gains only in code
#' whose arithmetic is fused.
#'
#' `r markdown_list(routine_table())`
#'
#' @section Failures:
#' If gpurs fails where R's own code succeeds, you get R's result and a warning of
#' class `gpurs_warning_internal`, and [gpuProfile()] lists the error. A routine can
#' raise nothing, even if `gpurs.device` is `"gpu"` and there is no card. Its failure
#' is a warning at the end of `withGpu()`, or a printed line under `useGpu()`.
#'
#' @section Comparing with base R:
#' With `compare = TRUE`, base R repeats each outermost replaced call and each routine, and a
#' message gives the largest relative difference and both times. A difference
#' above `1e-6`, or `1e-3` for a mixed model, gives a warning of class
#' `gpurs_warning_difference`. Signs of vectors are ignored. Small calls then run on gpurs too, so a
#' sample of the data will do.
#'
#' Arithmetic is not repeated. Your code runs once, and the random seed ends as it would without the
#' comparison. So the functions that evaluate your code themselves, or draw,
#' are not repeated, and the calls within them are. These are `step()`,
#' `stepAIC()`, `aov()`, `manova()`, `glm.nb()`, `heatmap()` and the formula
#' methods of `prcomp()` and `princomp()`.
#'
#' @param expr Code, evaluated where `withGpu()` was called.
#' @param packages Names of packages to load first. Every package is reached, named or not.
#' @param compare Whether to check the results against base R.
#' @param on `TRUE` to begin, and `FALSE` to end.
#' @return `withGpu()` gives the value of `expr`. `useGpu()` gives the earlier
#'   setting, invisibly.
#' @seealso [gpuProfile()], to see where the time went.
#' @examples
#' useGpu()
#' fit <- glm(case ~ spontaneous + induced + education, binomial, infert)
#' anova(fit, test = "Chisq")
#' useGpu(FALSE)
#'
#' tree <- withGpu(hclust(dist(scale(USArrests))), compare = TRUE)
#' @export
withGpu <- function(expr, packages = NULL, compare = FALSE) {
  record <- if (check_flag(compare, "compare")) new_call_record(compare = TRUE)
  hand_promise(quote(expr), environment())
  accelerated(expr, packages, record)
}

#' @rdname withGpu
#' @export
useGpu <- function(on = TRUE) {
  was_on <- acceleration$is_on
  if (check_flag(on, "on")) {
    checked(native_start())
  }
  switch_replacements(is_on = as.logical(on))
  if (on) {
    hand_running_scripts()
  }
  invisible(was_on)
}

# The value of `expr`, with the replacements on. `record` takes note of its calls.
accelerated <- function(expr, packages, record) {
  checked(native_settings())
  load_packages(packages)
  before <- mget(c("scopes", "record", "takes_all"), acceleration)
  on.exit(do.call(switch_replacements, before))
  switch_replacements(
    scopes = before$scopes + 1L,
    record = record %or% before$record,
    takes_all = before$takes_all || isTRUE(record$compare)
  )
  on.exit(raise_blas_failures(), add = TRUE)
  if (is.null(record)) {
    return(expr)
  }
  result <- withVisible(expr)
  raise_blas_failures()
  collect_blas_counts()
  if (record$compare) {
    report_comparison(record)
  }
  if (result$visible) result$value else invisible(result$value)
}

load_packages <- function(packages) {
  if (!is.null(packages) && (!is.character(packages) || anyNA(packages))) {
    abort_argument("packages", "must be the names of packages")
  }
  for (name in packages) {
    if (!nzchar(name) || !requireNamespace(name, quietly = TRUE)) {
      abort_argument("packages", "names \"", name, "\", which is not installed or does not load")
    }
  }
}
