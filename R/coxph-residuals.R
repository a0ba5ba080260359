# What stands in for the residuals of a Cox model that have a column for each coefficient, and for
# the compiled step of cox.zph().

score_types <- c("score", "dfbeta", "dfbetas")
schoenfeld_types <- c("schoenfeld", "scaledsch")

# As residuals.coxph().
cox_residuals <- function(object, type = "martingale", collapse = NULL, weighted = NULL) {
  types <- eval(formals(of_survival("residuals.coxph"))$type)
  type <- if (is.character(type)) types[pmatch(type, types)]
  weighted <- weighted %or% isTRUE(type %in% score_types[-1L])
  if (!isTRUE(type %in% c(score_types, schoenfeld_types)) || !is_flag(weighted)) {
    decline("these residuals are quick as they are")
  }
  data <- object
  if (is.null(object[["x"]]) || is.null(object[["y"]])) {
    data <- of_survival("coxph.getdata")(object, y = TRUE, x = TRUE, stratax = TRUE)
  }
  model <- cox_model(data[["x"]], data[["y"]], data$strata, object$weights, object$method)
  predictors <- per_row(object$linear.predictors, nrow(model$y))
  if (!length(predictors) || !ncol(model$x) || ncol(model$x) != length(object$coefficients)) {
    decline("the fit does not have a coefficient for each column")
  }
  variance <- object$naive.var %or% object$var
  if (type %in% score_types) {
    scores <- score_residuals(object, model, predictors, collapse, weighted)
    scaled_scores(scores, type, variance, !is.null(collapse))
  } else if (is.null(collapse) && (!weighted || is.null(model$weights))) {
    schoenfeld_residuals(object, model, predictors, data$strata, if (type == "scaledsch") variance)
  } else {
    decline("Schoenfeld residuals are to be weighted or collapsed")
  }
}

# A matrix with a row for each row of the data, or for each group in `collapse`.
score_residuals <- function(object, model, predictors, collapse, weighted) {
  groups <- NULL
  labels <- names(object$residuals)
  if (!is.null(collapse)) {
    if (is.logical(collapse) || !length(collapse) || inherits(object$na.action, "exclude")) {
      decline("the groups are not given for the rows of the fit")
    }
    groups <- group_codes(collapse, nrow(model$y))
    labels <- as.character(collapse[rows_of_groups(groups)])
    groups <- cumsum(tabulate(groups) > 0L)[groups]
  }
  scores <- cox_result(native_cox_scores(model, predictors, groups, weighted))
  dimnames(scores) <- list(labels, names(object$coefficients))
  if (is.null(groups)) stats::naresid(object$na.action, scores) else scores
}

scaled_scores <- function(scores, type, variance, is_collapsed) {
  if (type != "score") {
    scores <- scores %*% variance
  }
  if (type == "dfbetas") {
    scores <- scores * rep(1 / sqrt(diag(variance)), each = nrow(scores))
  }
  if (is_collapsed || ncol(scores) == 1L) drop(scores) else scores
}

# With a `variance`, they are scaled.
schoenfeld_residuals <- function(object, model, predictors, strata, variance) {
  found <- cox_result(native_cox_schoenfeld(model, predictors))
  residuals <- found$residuals
  deaths <- nrow(residuals)
  if (deaths < 2L) {
    decline("there are fewer than two events")
  }
  if (!is.null(variance)) {
    coefficients <- replace(object$coefficients, is.na(object$coefficients), 0)
    residuals <- residuals %*% (variance * deaths) + rep(unname(coefficients), each = deaths)
  }
  times <- bare_column(model$y, ncol(model$y) - 1L)[found$rows]
  dimnames(residuals) <- list(times, names(object$coefficients))
  residuals <- drop(residuals)
  # survival's product of matrices drops this.
  if (length(attr(object$terms, "specials")$strata) && (is.null(variance) || ncol(model$x) == 1L)) {
    attr(residuals, "strata") <- table(strata[found$rows])
  }
  residuals
}

# For cox.zph(), whose compiled step gives the score and information of the columns and of their
# products with a function of time.
trend_locals <- function(attempt) {
  compiled <- function(routine, ...) {
    is_known <- isTRUE(routine$name == paste0("Czph", ...length() - 7L))
    found <- if (is_known) attempt(cox_trend(...), 100 * length(..3))
    found %or% .Primitive(".Call")(routine, ...)
  }
  list(.Call = compiled, `[.Surv` = unnamed_part)
}

# Its strata and its orders of the rows count from zero. The last of those is the order in which
# events are to be listed, which for start-stop data runs backwards.
cox_trend <- function(multipliers, y, x, predictors, weights, strata, is_efron, ...) {
  ties <- if (is_efron) "efron" else "breslow"
  model <- cox_model(as_columns(x), y, NULL, weights, ties)
  model$strata <- as.integer(strata) + 1L
  multipliers <- per_row(multipliers, nrow(y))
  times <- bare_column(y, ncol(y) - 1L)
  if (!is_finite_throughout(multipliers) || any(multipliers != multipliers[match(times, times)])) {
    decline("`transform` is not a finite function of time")
  }
  found <- cox_result(native_cox_trend(model, per_row(predictors, nrow(y)), multipliers))
  if (ncol(y) == 3L) {
    places <- match(rev(...elt(2L)) + 1L, found$rows, 0L)
    found$residuals <- found$residuals[places, , drop = FALSE]
  }
  used <- `storage.mode<-`(found$deaths, "integer")
  list(u = found$score, imat = found$information, schoen = found$residuals, used = used)
}
