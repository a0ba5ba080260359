#' Run base R code on gpurs
#'
#' While `expr` runs, calls to [lm()], [glm()], [dist()], [hclust()], [qr()],
#' [solve()], [cor()], [cov()], [scale()], `%*%`, [crossprod()], [tcrossprod()],
#' [chol()], [chol2inv()], [backsolve()], [forwardsolve()], [determinant()],
#' [det()], [eigen()], [svd()] and [prcomp()] go to gpurs, with base R's arguments
#' and results. Only the signs of a large matrix's vectors may differ: see
#' [gpuEigen()]. What gpurs does not cover, such as complex
#' numbers, other classes' methods or `qr(LAPACK = TRUE)`, goes to the original.
#'
#' @section Reach:
#' The replacements stand just behind your own variables. So they reach the code
#' in `expr`, functions that you defined at top level, and scripts run by
#' [source()], while your own function of such a name is left alone. They do not
#' reach `stats::lm()` written in full or the code inside packages, whose
#' namespaces are never changed. A package attached within `expr` stands in front
#' of them. They are removed when `expr` ends, even by an error.
#'
#' @param expr Code, evaluated where `withGpu()` was called.
#' @return The value of `expr`.
#' @examples
#' withGpu({
#'   fit <- lm(mpg ~ wt, mtcars)
#'   tree <- hclust(dist(USArrests))
#' })
#' fit
#' @export
withGpu <- function(expr) {
  # The outermost environment that is the user's own, whose parent the replacements become.
  anchor <- parent.frame()
  while (
    !identical(anchor, globalenv()) &&
      !is_package_level(anchor) &&
      !is_package_level(parent.env(anchor))
  ) {
    anchor <- parent.env(anchor)
  }
  if (is_package_level(anchor)) {
    return(expr)
  }
  behind <- parent.env(anchor)
  replacements <- replacements_before(behind)
  if (identical(anchor, globalenv())) {
    # Only attaching changes the global environment's parent safely.
    get("attach", baseenv())(replacements, name = "withGpu", warn.conflicts = FALSE)
    on.exit(detach("withGpu", character.only = TRUE))
  } else {
    parent.env(anchor) <- list2env(replacements, parent = behind)
    on.exit(parent.env(anchor) <- behind)
  }
  expr
}

is_package_level <- function(env) {
  identical(env, emptyenv()) || (!identical(env, globalenv()) && identical(topenv(env), env))
}

# A replacement for each name that `env` resolves to R's own function, or to a generic made from it.
replacements_before <- function(env) {
  made <- lapply(stats::setNames(nm = names(replacement_makers)), function(name) {
    found <- get0(name, env, mode = "function")
    is_generic <- isS4(found) && isTRUE(found@package %in% c("base", "stats"))
    if (is_generic || identical(found, get(name, asNamespace("stats")))) {
      replacement_makers[[name]](found)
    }
  })
  Filter(Negate(is.null), made)
}

is_table_of_numbers <- function(x) is_plain(x) || identical(class(x), "data.frame")

# Input that gpurs refuses gets base R's own result or error.
or_else <- function(ours, original) {
  refused <- function(error) original
  tryCatch(ours, gpurs_error_input = refused, gpurs_error_singular = refused)
}

model_replacement <- function(ours) {
  function(original) {
    function(...) {
      call <- match.call(original, sys.call(), envir = parent.frame())
      request <- call
      request[[1]] <- ours
      fit <- eval(request, parent.frame())
      if (inherits(fit, "lm")) {
        fit$call <- call
      }
      fit
    }
  }
}

cross_replacement <- function(ours) {
  function(original) {
    function(x, y = NULL, ...) {
      in_base <- function() if (is.null(y)) original(x, ...) else original(x, y, ...)
      if (is_plain(x) && (is.null(y) || is_plain(y)) && !...length()) {
        or_else(ours(x, y), in_base())
      } else {
        in_base()
      }
    }
  }
}

# For a function whose arguments are those of `ours`, if none has a class that may have a method.
plain_replacement <- function(ours) {
  force(ours)
  function(original) {
    function(...) {
      for (k in seq_len(...length())) {
        is_given <- !eval(call("missing", as.name(paste0("..", k))))
        if (is_given && is.object(...elt(k)) && !is_table_of_numbers(...elt(k))) {
          return(original(...))
        }
      }
      or_else(get(ours)(...), original(...))
    }
  }
}

# A formula's `subset` is evaluated among the data, so that call is made again as it was written.
prcomp_replacement <- function(original) {
  of_matrix <- plain_replacement("gpuPrcomp")(original)
  function(...) {
    if (!...length() || !inherits(..1, "formula")) {
      return(of_matrix(...))
    }
    call <- sys.call()
    caller <- parent.frame()
    run <- function(callee) eval(`[[<-`(call, 1L, callee), caller)
    fit <- or_else(run(quote(gpurs::gpuPrcomp)), run(quote(stats::prcomp)))
    fit$call[[1L]] <- quote(prcomp)
    fit
  }
}

signed_determinant <- function(x, ...) {
  found <- gpuDeterminant(x, TRUE, ...)
  found$sign * exp(as.vector(found$modulus))
}

# nolint start: cyclocomp_linter. It counts this table of functions as one.
replacement_makers <- list(
  lm = model_replacement(quote(gpurs::gpuLm)),
  glm = model_replacement(quote(gpurs::gpuGlm)),
  crossprod = cross_replacement(function(x, y) gpuCrossprod(x, y)),
  tcrossprod = cross_replacement(function(x, y) gpuTcrossprod(x, y)),
  chol = plain_replacement("gpuChol"),
  chol2inv = plain_replacement("gpuChol2inv"),
  backsolve = plain_replacement("gpuBacksolve"),
  forwardsolve = plain_replacement("gpuForwardsolve"),
  determinant = plain_replacement("gpuDeterminant"),
  det = plain_replacement("signed_determinant"),
  eigen = plain_replacement("gpuEigen"),
  svd = plain_replacement("gpuSvd"),
  cov = plain_replacement("gpuCov"),
  scale = plain_replacement("gpuScale"),
  prcomp = prcomp_replacement,
  `%*%` = function(original) {
    function(x, y) {
      if (is_plain(x) && is_plain(y)) or_else(gpuMatMult(x, y), original(x, y)) else original(x, y)
    }
  },
  dist = function(original) {
    function(x, method = "euclidean", diag = FALSE, upper = FALSE, p = 2) {
      in_base <- function() original(x, method, diag, upper, p)
      result <- if (is_table_of_numbers(x)) {
        or_else(gpuDist(x, method, p, diag, upper), in_base())
      } else {
        in_base()
      }
      attr(result, "call") <- match.call()
      result
    }
  },
  hclust = function(original) {
    function(d, method = "complete", members = NULL) {
      tree <- or_else(gpuHclust(d, method, members), original(d, method, members))
      tree$call <- match.call()
      tree
    }
  },
  qr = function(original) {
    function(x, ...) {
      covered <- is_table_of_numbers(x) && (!...length() || identical(...names(), "tol"))
      if (covered) or_else(gpuQr(x, ...), original(x, ...)) else original(x, ...)
    }
  },
  solve = function(original) {
    function(a, b, ...) {
      given <- !missing(b)
      in_base <- function() if (given) original(a, b, ...) else original(a, ...)
      covered <- is_plain(a) &&
        NROW(a) == NCOL(a) &&
        (!given || is_plain(b)) &&
        (!...length() || identical(...names(), "tol"))
      if (covered) or_else(gpuSolve(a, if (given) b, ...), in_base()) else in_base()
    }
  },
  cor = function(original) {
    function(x, y = NULL, use = "everything", method = c("pearson", "kendall", "spearman")) {
      method <- match.arg(method)
      covered <- is_table_of_numbers(x) &&
        length(dim(x)) == 2L &&
        length(x) &&
        NROW(x) &&
        (is.null(y) || is_table_of_numbers(y))
      in_base <- function() original(x, y, use, method)
      if (covered) or_else(gpuCor(x, y, use, method)$coefficients, in_base()) else in_base()
    }
  }
)
# nolint end
