#' Run base R code on gpurs
#'
#' `useGpu()` sends the heavy steps of the rest of a script to gpurs, and
#' `withGpu()` does so for one piece of code. Nothing in the code changes, and
#' the results are base R's: the same tables, paths and warnings, in plain
#' objects that need no gpurs.
#'
#' The exceptions are signs that in R too turn on the last digit of the input: those
#' of some eigenvectors (see [gpuEigen()]), and in a balanced design those of a fit's
#' `effects`. Then [aov()] with an `Error()` term gives a stratum's residuals and
#' fitted values in another basis, though its tables and projections are the same.
#'
#' `useGpu()` also starts the card in the background, so that it is ready by the
#' time that the script has read its data. Forked workers then use the CPU.
#'
#' @section What is replaced:
#' * Fits: [lm()], [glm()], [aov()], [manova()], [update()], [lm.fit()],
#'   [lm.wfit()], [glm.fit()], MASS's `glm.nb()`, and splines' `ns()` and `bs()`.
#' * Sub-models: [anova()], [drop1()], [add1()], [step()], [confint()],
#'   [profile()], and MASS's `dropterm()`, `addterm()` and `stepAIC()`.
#' * After a fit: [predict()], [lm.influence()] and the [influence.measures()],
#'   such as `hatvalues()` and `cooks.distance()`.
#' * Algebra: `%*%`, [crossprod()], [tcrossprod()], [solve()], [chol()],
#'   [chol2inv()], [backsolve()], [forwardsolve()], [determinant()], [det()],
#'   [eigen()], [svd()], [qr()], [qr.Q()], [qr.qy()] and their kin.
#' * Multivariate: [scale()], [cor()], [cov()], [cov.wt()], [prcomp()],
#'   [princomp()], [cancor()], [mahalanobis()], [dist()] and its [as.matrix()],
#'   [hclust()], [cmdscale()] and [heatmap()]. Written as `hclust(dist(x))`, a
#'   clustering keeps its distances on the card, as [gpuDistClust()] does.
#'
#' R's own function runs whatever gpurs does not cover, such as complex numbers,
#' other classes' methods or `qr(LAPACK = TRUE)`, and gives its own errors. It
#' also runs small calls, unless `gpurs.device` is `"gpu"`.
#'
#' @section Reach:
#' The replacements stand on the search path. They reach your code, your
#' functions, scripts run by [source()], knitr's chunks, forked workers, and
#' calls written as `stats::lm()`. Your own function of such a name is left
#' alone, and no namespace is changed.
#'
#' They do not reach the code inside other packages, unless `packages` names
#' them. A package attached by [library()] or [require()] does not hide them.
#' After attaching one in another way, call `useGpu()` again. R's compiler fixes
#' the meaning of `%*%`, so that operator is not reached in a function that R
#' has compiled beforehand, as it does with one that is called repeatedly.
#'
#' @section Comparing with base R:
#' With `compare = TRUE`, base R repeats each outermost replaced call, and a
#' message gives the largest relative difference and both times. A difference
#' above `1e-6` gives a warning of class `gpurs_warning_difference`. Signs of
#' vectors are ignored. Small calls then run on gpurs too, so a sample of the
#' data will do.
#'
#' Your code runs once, and the random seed ends as it would without the
#' comparison. So the functions that evaluate your code themselves, or draw,
#' are not repeated, and the calls within them are. These are `step()`,
#' `stepAIC()`, `aov()`, `manova()`, `glm.nb()`, `heatmap()` and the formula
#' methods of `prcomp()` and `princomp()`.
#'
#' @param expr Code, evaluated where `withGpu()` was called.
#' @param packages Names of packages whose functions should use the
#'   replacements too, such as `"pheatmap"`.
#' @param compare Whether to check the results against base R.
#' @param on `TRUE` to begin, and `FALSE` to restore the search path.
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
  watch <- if (check_flag(compare, "compare")) new_call_record(compare = TRUE)
  within_reach(expr, parent.frame(), packages, watch)
}

#' @rdname withGpu
#' @export
useGpu <- function(on = TRUE) {
  was_on <- reach$is_on
  if (check_flag(on, "on")) {
    checked(native_start())
  }
  reach$is_on <- as.logical(on)
  lay_replacements()
  invisible(was_on)
}

# The value of `expr`, which is code in the environment `caller`. `watch` records its calls.
within_reach <- function(expr, caller, packages, watch) {
  checked(native_settings())
  packages <- union(reach$packages, check_packages(packages))
  before <- mget(c("scopes", "packages", "watch", "least"), reach)
  on.exit({
    list2env(before, reach)
    lay_replacements()
  })
  reach$scopes <- reach$scopes + 1L
  reach$packages <- packages
  lay_replacements()
  anchor <- outermost_of_own(caller)
  if (!is.null(anchor)) {
    behind <- parent.env(anchor)
    on.exit(parent.env(anchor) <- behind, add = TRUE)
    parent.env(anchor) <- list2env(replacements_before(behind), parent = behind)
  }
  if (is.null(watch)) {
    return(expr)
  }
  reach$watch <- watch
  if (watch$compare) {
    reach$least <- 0
  }
  result <- withVisible(expr)
  if (watch$compare) {
    report_comparison(watched_calls(watch))
  }
  if (result$visible) result$value else invisible(result$value)
}

check_packages <- function(packages) {
  if (!is.null(packages) && (!is.character(packages) || anyNA(packages))) {
    abort_argument("packages", "must be the names of packages")
  }
  for (name in packages) {
    if (!nzchar(name) || !requireNamespace(name, quietly = TRUE)) {
      abort_argument("packages", "names \"", name, "\", which is not installed or does not load")
    }
  }
  # These are what the replacements themselves are made of.
  setdiff(packages, c("base", "methods", "gpurs"))
}
