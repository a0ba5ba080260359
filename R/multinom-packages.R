# Methods of gpuMultinom for other packages' generics, whose defaults would misread its table of
# coefficients. Each is registered when its package loads.

# nolint start: object_name_linter. lintr does not know these generics, nor `vcov.`.

# The fit with its estimates as one logit's, for tools that expect a vector.
stacked_fit <- function(fit) {
  fit$estimates <- t(stacked_estimates(fit))
  fit$shown <- 2L
  fit
}

#' @exportS3Method lmtest::coeftest
coeftest.gpuMultinom <- function(x, vcov. = NULL, df = NULL, ...) {
  lmtest::coeftest.default(stacked_fit(x), vcov. = vcov., df = df, ...)
}

#' @exportS3Method lmtest::coefci
coefci.gpuMultinom <- function(x, parm = NULL, level = 0.95, vcov. = NULL, df = NULL, ...) {
  lmtest::coefci.default(stacked_fit(x), parm, level, vcov. = vcov., df = df, ...)
}

# car's method for nnet's fit refits the design with nnet. Its default would test the wrong
# estimates.
#' @exportS3Method car::Anova
Anova.gpuMultinom <- function(mod, ...) {
  if (!is.null(attr(mod$terms, "offset")) || (!is.null(mod$call$weights) && has_counts(mod))) {
    abort_input("car::Anova() would leave out this fit's offset or weights. Use drop1() or anova()")
  }
  method_of("car", "Anova", "multinom")(structure(mod, class = c(class(mod), "multinom")), ...)
}

has_counts <- function(fit) startsWith(attr(fit$terms, "dataClasses")[[1]], "nmatrix")

#' @exportS3Method car::linearHypothesis
linearHypothesis.gpuMultinom <- function(model, ...) {
  method_of("car", "linearHypothesis", "default")(stacked_fit(model), ...)
}

#' @exportS3Method broom::tidy
tidy.gpuMultinom <- function(x, conf.int = FALSE, conf.level = 0.95, exponentiate = FALSE, ...) {
  chkDots(...)
  estimates <- unname(stacked_estimates(x))
  errors <- unname(sqrt(diag(stats::vcov(x))))
  table <- data.frame(
    y.level = rep(if (has_one_logit(x)) "1" else rownames(x$estimates), each = ncol(x$estimates)),
    term = colnames(x$estimates),
    estimate = estimates,
    std.error = errors,
    statistic = estimates / errors,
    p.value = 2 * stats::pnorm(-abs(estimates / errors))
  )
  if (check_flag(conf.int, "conf.int")) {
    table[c("conf.low", "conf.high")] <- wald_intervals(estimates, errors, conf.level, Inf)
  }
  as_tidy(table, exponentiate)
}

#' @exportS3Method broom::glance
glance.gpuMultinom <- function(x, ...) {
  chkDots(...)
  as_tibble(data.frame(x[c("edf", "deviance", "AIC")], nobs = length(x$weights)))
}

#' @exportS3Method emmeans::recover_data
recover_data.gpuMultinom <- function(object, ...) {
  method_of("emmeans", "recover_data", "multinom")(object, ...)
}

# emmeans hands all of its own arguments to vcov(), unless it is given the matrix.
#' @exportS3Method emmeans::emm_basis
emm_basis.gpuMultinom <- function(object, ..., vcov. = stats::vcov(object, FALSE)) {
  basis <- method_of("emmeans", "emm_basis", "multinom")(object, ..., vcov. = vcov.)
  if (length(object$aliases)) {
    basis$nbasis <- kronecker(diag(nrow(object$estimates)), qr.Q(qr(object$aliases, tol = 0)))
  }
  basis
}

# nolint end
