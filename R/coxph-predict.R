# What stands in for predict.coxph(), for linear predictors and risks. A prediction is relative to a
# mean row, so the product of that row is subtracted and no design is formed or centred.

cox_predictions <- function(object, newdata = NULL, type = "lp", reference = "strata") {
  terms <- object$terms
  specials <- attr(terms, "specials")
  is_usual <- isTRUE(type %in% c("lp", "risk")) &&
    isTRUE(reference %in% c("strata", "sample")) &&
    length(object$coefficients) &&
    missing(newdata) == is.null(newdata) &&
    !length(c(attr(terms, "offset"), unlist(specials[names(specials) != "strata"])))
  if (!is_usual) {
    decline("more is asked for than the linear predictors of plain terms")
  }
  stratum <- stratum_name(terms)
  is_by_stratum <- length(stratum) && reference == "strata"
  if (is.null(newdata) && !is_by_stratum) {
    decline("the fit holds them")
  }
  covariates <- if (length(stratum)) of_survival("drop.special")(terms, specials$strata) else terms
  rows_in <- function(frame) {
    x <- terms_design(stats::delete.response(covariates), frame, object$contrasts, FALSE)
    list(values = cox_products(x, c(0, object$coefficients)), strata = frame[[stratum %or% ""]])
  }
  fitted <- if (is_by_stratum) cohort_rows(object, rows_in)
  rows <- fitted
  if (!is.null(newdata)) {
    levels <- object$xlevels[is_by_stratum | !names(object$xlevels) %in% stratum]
    needed <- stats::delete.response(if (is_by_stratum) terms else covariates)
    rows <- rows_in(stats::model.frame(needed, newdata, na.action = stats::na.pass, xlev = levels))
  }
  means <- sum(object$means * object$coefficients, na.rm = TRUE)
  found <- rows$values - if (is_by_stratum) stratum_means(fitted, rows$strata) else means
  found <- if (type == "risk") exp(found) else found
  if (is.null(newdata)) stats::napredict(object$na.action, found) else found
}

# The name of a model's one variable of strata, or NULL if it has none.
stratum_name <- function(terms) {
  place <- attr(terms, "specials")$strata
  if (length(place) > 1L || any(attr(terms, "order")[attr(terms, "factors")[place, ] > 0L] > 1L)) {
    decline("it has several terms with strata")
  }
  if (length(place)) variable_names(terms)[place]
}

cox_products <- function(x, coefficients) {
  if (is.null(x) || ncol(x) != length(coefficients) || nrow(x) < 2L) {
    decline("the design does not match the coefficients")
  }
  `names<-`(linear_predictor(x, coefficients), rownames(x))
}

# The products, strata and weights of the rows that were fitted.
cohort_rows <- function(object, rows_in) {
  if (!is.null(object[["x"]]) && !is.null(object$strata) && is.null(object$call$weights)) {
    return(list(values = cox_products(object[["x"]], object$coefficients), strata = object$strata))
  }
  frame <- stats::model.frame(object)
  if (nrow(frame) != length(object$residuals)) {
    decline("the data has changed")
  }
  rows <- c(rows_in(frame), list(weights = stats::model.weights(frame)))
  rows$strata <- object$strata %or% rows$strata
  rows
}

# For each of some `strata`, the mean of the `fitted` rows in it.
stratum_means <- function(fitted, strata) {
  places <- match(levels(strata), levels(fitted$strata))
  if (!length(places) || anyNA(places) || anyNA(unclass(fitted$strata))) {
    decline("some strata are not the fit's")
  }
  weights <- fitted$weights %or% 1
  weighted <- cbind(bare_values(fitted$values) * weights, weights)
  sums <- group_sums(weighted, as.integer(fitted$strata))
  (sums[, 1L] / sums[, 2L])[places][strata]
}
