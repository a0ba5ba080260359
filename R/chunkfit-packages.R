# Methods of a fit in chunks for other packages' generics. Each is registered when its package
# loads.

# nolint start: object_name_linter. lintr does not know these generics, nor their arguments.

# What lmtest is to take as the covariance. It hands `...` only to a function that it is given.
# sandwich::vcovCL() is not generic, and would look for the clusters in a data frame.
lmtest_covariance <- function(vcov., ..., cluster = NULL) {
  is_clustered <- inherits(cluster, "formula") &&
    isNamespaceLoaded("sandwich") &&
    identical(vcov., sandwich::vcovCL)
  if (is.null(vcov.) || is_clustered) stats::vcov else vcov.
}

#' @exportS3Method lmtest::coeftest
coeftest.gpuChunkedFit <- function(x, vcov. = NULL, df = NULL, ...) {
  lmtest::coeftest.default(x, lmtest_covariance(vcov., ...), df %or% interval_df(x), ...)
}

#' @exportS3Method lmtest::coefci
coefci.gpuChunkedFit <- function(x, parm = NULL, level = 0.95, vcov. = NULL, df = NULL, ...) {
  lmtest::coefci.default(x, parm, level, lmtest_covariance(vcov., ...), df %or% interval_df(x), ...)
}

#' @exportS3Method lmtest::waldtest
waldtest.gpuChunkedFit <- function(object, ..., test = c("F", "Chisq")) {
  # The default refits in the frame that lies two calls above its own.
  lmtest::waldtest.default(object, ..., test = match.arg(test))
}

#' @exportS3Method car::linearHypothesis
linearHypothesis.gpuChunkedFit <- function(
  model,
  ...,
  test = if (is_linear(model)) "F" else "Chisq",
  vcov. = NULL,
  white.adjust = FALSE,
  singular.ok = FALSE
) {
  if (!isFALSE(white.adjust)) {
    type <- if (isTRUE(white.adjust)) "HC3" else toupper(white.adjust)
    vcov. <- stats::vcov(model, FALSE, type = type)
  }
  if (anyNA(model$coefficients) && !check_flag(singular.ok, "singular.ok")) {
    abort_input("the fit has aliased coefficients. To test the others, give `singular.ok = TRUE`")
  }
  # The method for lm adds sums of squares, and refuses those that are tiny.
  has_sums <- is_linear(model) && model$deviance >= sqrt(.Machine$double.eps)
  method <- method_of("car", "linearHypothesis", if (has_sums) "lm" else "default")
  method(model, ..., test = test, vcov. = vcov., singular.ok = TRUE)
}

#' @exportS3Method sandwich::vcovHC
vcovHC.gpuChunkedFit <- function(x, type = "HC3", omega = NULL, sandwich = TRUE, ...) {
  chkDots(...)
  if (!is.null(omega) || !check_flag(sandwich, "sandwich")) {
    abort_input("for a fit in chunks, `omega` must be NULL and `sandwich` must be TRUE")
  }
  stats::vcov(x, FALSE, type = type %or% "HC3")
}

# sandwich divides the scores by this, and multiplies the bread. `sums` is from fold_scores().
sandwich_dispersion <- function(fit, sums) {
  name <- stats::family(fit)$family
  is_one <- is_linear(fit) || substr(name, 1, 17) %in% c("poisson", "binomial", "Negative Binomial")
  if (is_one) 1 else sums[["squares"]] / sums[["weights"]]
}

#' @exportS3Method sandwich::bread
bread.gpuChunkedFit <- function(x, ...) {
  entry_point({
    chkDots(...)
    x <- upgraded(x)
    kept <- !is.na(x$coefficients)
    sums <- function() {
      need_source(x, "bread()")
      fold_scores(x, design_map(x), add_nothing)$sums
    }
    x$cov.unscaled[kept, kept, drop = FALSE] * x$nobs * sandwich_dispersion(x, sums())
  })
}

add_nothing <- function(total, scored) NULL

#' @exportS3Method sandwich::estfun
estfun.gpuChunkedFit <- function(x, ...) {
  entry_point({
    chkDots(...)
    x <- upgraded(x)
    need_source(x, "estfun()")
    # sandwich::meatCL() is not generic, and after this call gives lm's default only to that class.
    caller <- sys.parent()
    if (is_linear(x) && caller > 0L && identical(sys.function(caller), sandwich::meatCL)) {
      assign("type", parent.frame()$type %or% "HC1", parent.frame())
    }
    checked(native_require(16 * x$rows * x$rank, 0L))
    map <- design_map(x)
    kept <- map[, !is.na(x$coefficients), drop = FALSE]
    add <- function(parts, scored) {
      product <- if (!is.null(scored$design)) checked(native_design_product(scored$design, kept))
      c(parts, if (!is.null(product)) list(product * scored$multipliers))
    }
    found <- fold_scores(x, map, add, in_order = TRUE)
    `colnames<-`(bind_rows(found$totals[[1]]) / sandwich_dispersion(x, found$sums), colnames(kept))
  })
}

#' @exportS3Method broom::tidy
tidy.gpuChunkedFit <- function(x, conf.int = FALSE, conf.level = 0.95, exponentiate = FALSE, ...) {
  summary <- summary(x, ...)
  rows <- match(names(x$coefficients), rownames(summary$coefficients))
  table <- data.frame(names(x$coefficients), unname(summary$coefficients[rows, , drop = FALSE]))
  names(table) <- c("term", "estimate", "std.error", "statistic", "p.value")
  if (check_flag(conf.int, "conf.int")) {
    level <- check_level(conf.level)
    limits <- if (is_linear(x) || ...length()) {
      wald_intervals(table$estimate, table$std.error, level, interval_df(x))
    } else {
      stats::confint(x, level = level)
    }
    table[c("conf.low", "conf.high")] <- matrix(limits, ncol = 2L)
  }
  as_tidy(table, exponentiate)
}

#' @exportS3Method broom::glance
glance.gpuChunkedFit <- function(x, ...) {
  summary <- summary(x, ...)
  own <- if (is_linear(x)) {
    f <- unname(if (x$rank > 1L) summary$fstatistic else rep(NA_real_, 3L))
    c(
      summary[c("r.squared", "adj.r.squared", "sigma")],
      list(statistic = f[1], p.value = stats::pf(f[1], f[2], f[3], lower.tail = FALSE), df = f[2])
    )
  } else {
    x[c("null.deviance", "df.null")]
  }
  fit <- list(logLik = c(stats::logLik(x)), AIC = stats::AIC(x), BIC = stats::BIC(x))
  as_tibble(data.frame(own, fit, x[c("deviance", "df.residual", "nobs")]))
}

#' @exportS3Method emmeans::recover_data
recover_data.gpuChunkedFit <- function(object, data = NULL, params = NULL, ...) {
  entry_point({
    terms <- stats::delete.response(object$terms)
    params <- union(params, setdiff(all.vars(terms), object$columns))
    if (is.null(data)) {
      data <- grid_rows(upgraded(object), setdiff(all.vars(terms), params), wants_usual_grid())
    }
    frame <- list("(offset)" = data[[".offset."]])
    found <- emmeans::recover_data(
      object$call,
      terms,
      NULL,
      data = data,
      params = params,
      frame = frame,
      ...
    )
    if (is.data.frame(found) && nrow(found) == nrow(data)) {
      found[["(weights)"]] <- data[["(weights)"]]
    }
    found
  })
}

# Whether the ref_grid() that is running will look at no more than grid_rows() keeps in brief.
wants_usual_grid <- function() {
  is_grid <- function(k) identical(sys.function(k), emmeans::ref_grid)
  frame <- Position(is_grid, seq_len(sys.nframe()), right = TRUE)
  asked <- if (!is.na(frame)) sys.frame(frame)
  identical(asked$cov.reduce, mean) &&
    identical(as.character(asked$cov.keep), "2") &&
    !length(asked$nuisance) &&
    eval(quote(missing(non.nuisance) && missing(counterfactuals)), asked)
}

# emmeans hands all of its own arguments to vcov(), unless it is given the matrix.
#' @exportS3Method emmeans::emm_basis
emm_basis.gpuChunkedFit <- function(object, ..., vcov. = stats::vcov(object, FALSE)) {
  if (is.function(vcov.)) {
    vcov. <- vcov.(object)
  }
  kept <- !is.na(object$coefficients)
  if (identical(dim(vcov.), rep(length(kept), 2L))) {
    vcov. <- vcov.[kept, kept, drop = FALSE]
  }
  object <- upgraded(object)
  fit <- standing_lm(object, short_fit(object, "emmeans"))
  fit[c("coefficients", "family")] <- list(object$coefficients, object$family)
  class(fit) <- c(if (!is_linear(object)) "glm", "lm")
  method_of("emmeans", "emm_basis", "lm")(fit, ..., vcov. = vcov.)
}

# nolint end
