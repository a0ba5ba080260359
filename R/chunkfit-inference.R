# The covariance of a fit in chunks, and the tests and intervals that follow from it.

#' @rdname gpuChunkedFit
#' @export
vcov.gpuChunkedFit <- function(
  object,
  complete = TRUE,
  dispersion = NULL,
  type = NULL,
  cluster = NULL,
  ...
) {
  entry_point({
    chkDots(...)
    complete <- check_flag(complete, "complete")
    covariance <- `attr<-`(chosen_covariance(object, dispersion, type, cluster), "label", NULL)
    if (!complete) {
      return(covariance)
    }
    kept <- !is.na(object$coefficients)
    whole <- object$cov.unscaled
    whole[kept, kept] <- covariance
    whole
  })
}

# That of the coefficients that are not aliased. A robust one has a `label`.
chosen_covariance <- function(fit, dispersion, type, cluster) {
  if (is.null(type) && is.null(cluster)) {
    kept <- !is.na(fit$coefficients)
    return(chosen_dispersion(fit, dispersion) * fit$cov.unscaled[kept, kept, drop = FALSE])
  }
  if (!is.null(dispersion)) {
    abort_input("`dispersion` cannot go with `type` or `cluster`, which assume none")
  }
  robust_covariance(upgraded(fit), type, cluster)
}

chosen_dispersion <- function(fit, dispersion) {
  if (is.null(dispersion)) {
    return(fit$dispersion)
  }
  if (is_linear(fit)) {
    abort_input("`dispersion` is for generalised linear models. Fit one with gpuGlm()")
  }
  check_number(dispersion, "dispersion")
}

#' @rdname gpuChunkedFit
#' @export
confint.gpuChunkedFit <- function(object, parm, level = 0.95, type = NULL, cluster = NULL, ...) {
  entry_point({
    chkDots(...)
    check_level(level)
    if (!is_linear(object) && is.null(type) && is.null(cluster)) {
      object <- upgraded(object)
      source <- as_source(object$origin$source)
      if (has_source(object) && all(file.exists(as.character(source$files)))) {
        return(profile_intervals(object, if (!missing(parm)) parm, level))
      }
      warn("these intervals are Wald's, since a profile of the likelihood needs the fit's data")
    }
    errors <- sqrt(diag(vcov(object, type = type, cluster = cluster)))
    limits <- wald_intervals(object$coefficients, errors, level, interval_df(object))
    if (missing(parm)) limits else chosen_rows(limits, parm)
  })
}

profile_intervals <- function(fit, parm, level) {
  places <- stats::setNames(seq_along(fit$coefficients), names(fit$coefficients))
  places <- unname(chosen_rows(cbind(places), parm %or% TRUE)[, 1])
  stats::confint(stats::profile(fit, which = places, alpha = (1 - level) / 4), places, level)
}

interval_df <- function(fit) if (is_linear(fit)) fit$df.residual else Inf

#' @rdname gpuChunkedFit
#' @export
summary.gpuChunkedFit <- function(
  object,
  dispersion = NULL,
  correlation = FALSE,
  type = NULL,
  cluster = NULL,
  ...
) {
  entry_point({
    chkDots(...)
    correlation <- check_flag(correlation, "correlation")
    covariance <- chosen_covariance(object, dispersion, type, cluster)
    object$dispersion <- chosen_dispersion(object, dispersion)
    aliased <- is.na(object$coefficients)
    estimates <- object$coefficients[!aliased]
    errors <- sqrt(diag(covariance))
    is_t <- is_linear(object) || (is.null(dispersion) && !has_fixed_dispersion(object$family))
    chances <- 2 * stats::pt(-abs(estimates / errors), if (is_t) object$df.residual else Inf)
    table <- cbind(estimates, errors, estimates / errors, chances)
    tests <- sprintf(c("%s value", "Pr(>|%s|)"), if (is_t) "t" else "z")
    colnames(table) <- c("Estimate", "Std. Error", tests)
    summary <- unclass(object)[!names(object) %in% c("origin", "enclosed")]
    summary[c("coefficients", "aliased")] <- list(table, aliased)
    summary$df <- c(object$rank, object$df.residual, length(aliased))
    summary$cov.unscaled <- object$cov.unscaled[!aliased, !aliased, drop = FALSE]
    summary$errors <- attr(covariance, "label")
    summary$cov.scaled <- `attr<-`(covariance, "label", NULL)
    is_robust <- !is.null(summary$errors)
    if (correlation) {
      summary$correlation <- stats::cov2cor(
        if (is_robust) summary$cov.scaled else summary$cov.unscaled
      )
    }
    if (is_linear(object)) {
      explained <- object$null.deviance - object$deviance
      df <- object$df.null - object$df.residual
      summary$sigma <- sqrt(object$dispersion)
      summary$r.squared <- explained / object$null.deviance
      summary$adj.r.squared <- 1 - object$dispersion / (object$null.deviance / object$df.null)
      summary$fstatistic <- if (df > 0) {
        tested <- object$assign[!aliased] > 0L
        chisq <- if (is_robust) {
          wald_statistic(estimates[tested], covariance[tested, tested, drop = FALSE])
        } else {
          explained / object$dispersion
        }
        c(value = chisq / df, numdf = df, dendf = object$df.residual)
      }
    }
    structure(summary, class = "summary.gpuChunkedFit")
  })
}

# NA if the covariance is singular, as it is with fewer clusters than estimates.
wald_statistic <- function(estimates, covariance) {
  scores <- suppressWarnings(estimates / sqrt(diag(covariance)))
  unless_failing(
    sum(scores * solve(suppressWarnings(stats::cov2cor(covariance)), scores, tol = 1e-13)),
    function(error) NA_real_
  )
}

#' @rdname gpuChunkedFit
#' @export
print.summary.gpuChunkedFit <- function(x, digits = max(3L, getOption("digits") - 3L), ...) {
  entry_point({
    known <- c(names(formals(stats::printCoefmat)), names(formals(print.default)))
    warn_unknown(...names(), known, "printCoefmat() does not take that")
    print_heading(x)
    stats::printCoefmat(x$coefficients, digits, ...)
    shown <- function(value) format(value, digits = digits)
    on_df <- function(value, df) sprintf("%s on %.0f degrees of freedom", shown(value), df)
    writeLines(c(
      if (any(x$aliased)) paste("Aliased:", toString(names(which(x$aliased)), 200)),
      "",
      if (!is.null(x[["errors"]])) paste("Standard errors:", x$errors),
      if (is_linear(x)) {
        c(
          paste("Residual standard error:", on_df(x$sigma, x$df.residual)),
          paste0("R-squared: ", shown(x$r.squared), ", adjusted: ", shown(x$adj.r.squared))
        )
      } else {
        c(
          sprintf(
            "Family: %s, %s link, dispersion %s",
            x$family$family,
            x$family$link,
            shown(x$dispersion)
          ),
          paste("Null deviance:", on_df(x$null.deviance, x$df.null)),
          paste("Residual deviance:", on_df(x$deviance, x$df.residual)),
          paste0("AIC: ", shown(x$aic), ", iterations: ", x$iter)
        )
      }
    ))
    if (!is.null(x[["correlation"]])) {
      cat("\nCorrelations:\n")
      print(x$correlation, digits = digits)
    }
    invisible(x)
  })
}
