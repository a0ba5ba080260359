#' Tests of terms, and other models, from a fit in chunks
#'
#' For a [gpuChunkedFit], these give what they give for the fit in memory.
#' [step()] works through them.
#'
#' A linear model keeps a triangular factor of its rows. So `anova()` and `drop1()` read nothing,
#' and `add1()` reads once for all new terms. For files, nor does an `update()` that only removes
#' terms or puts them back, even if the files are gone. It reads again if a removed variable had
#' missing values, or if the files or your variables may have changed.
#'
#' For a generalised linear model, each call reads the source once and keeps it as
#' [gpuGlm()] does, while it fits the sub-models. `anova()` of several fits reads
#' nothing, except for `test = "Rao"`.
#'
#' @param object,fit,fitted A [gpuChunkedFit].
#' @param scope,scale,k As for [drop1()], [add1()] and [extractAIC()].
#' @param formula.,evaluate As for [update()].
#' @param ... As for the method for [lm()] or [glm()]: further fits for `anova()`,
#'   and `test`. For `update()`, arguments of the call to change.
#' @return What the method for [lm()] or [glm()] returns. `profile()` is for
#'   generalised linear models.
#' @examplesIf requireNamespace("data.table", quietly = TRUE)
#' file <- tempfile(fileext = ".csv")
#' write.csv(mtcars, file)
#' fit <- gpuLm(mpg ~ wt + qsec + drat + factor(cyl), gpuCsv(file))
#' anova(fit)
#' drop1(fit, test = "F")
#' add1(fit, ~ . + hp)
#' step(fit, trace = 0)
#' unlink(file)
#' @name gpuChunkedFit-terms
NULL

#' @rdname gpuChunkedFit-terms
#' @export
anova.gpuChunkedFit <- function(object, ...) {
  entry_point({
    arguments <- list(object, ...)
    is_fit <- vapply(arguments, inherits, NA, c("gpuChunkedFit", "lm"))
    is_ours <- vapply(arguments, inherits, NA, "gpuChunkedFit")
    arguments[is_ours] <- lapply(arguments[is_ours], upgraded)
    object <- arguments[[1]]
    if (any(vapply(arguments[is_fit], is_linear, NA) != is_linear(object))) {
      abort_input("the fits must all be linear models, or all generalised linear models")
    }
    if (is_linear(object)) {
      arguments[is_ours] <- lapply(arguments[is_ours], standing_lm)
      # R's method would take other arguments for fits, and gives one fit F tests whatever is asked.
      is_several <- sum(is_fit) > 1L
      idle <- setdiff(names(arguments)[!is_fit], c("", if (is_several) c("test", "scale")))
      usual <- if (identical(arguments[["test"]], "F")) "test"
      warn_disregarded(setdiff(idle, usual), "it does not apply here")
      arguments[idle] <- NULL
      return(run_method(standing_method("anova", "lm"), arguments))
    }
    terms <- NULL
    if (sum(is_fit) > 1L && identical(arguments[["test"]], "Rao")) {
      if (!all(is_ours[is_fit])) {
        abort_input("for Rao's test, the fits must all be in chunks")
      }
      lapply(arguments[is_ours], need_source, "Rao's test")
      labels <- unlist(lapply(arguments[is_ours], function(fit) labels(fit$terms)))
      terms <- with_labels(object, labels)
    }
    arguments[is_ours] <- lapply(arguments[is_ours], standing_glm)
    with_refits(object, "anova()", terms, function(refits) {
      run_method(standing_method("anova", "glm", glm.fit = refits$fit), arguments)
    })
  })
}

# Through `...`, so that the method's conditions quote no values.
run_method <- function(method, arguments) {
  as_input_error(do.call(function(...) method(...), arguments, quote = TRUE))
}

# A fit's terms, and those with these labels.
with_labels <- function(fit, labels) {
  added <- paste(c("~ .", labels), collapse = " + ")
  as_input_error(stats::terms(stats::update.formula(stats::formula(fit), added)))
}

# Warns of those arguments in `...` that R's method would pass over. step() hands it `trace`.
check_method_dots <- function(method, ...) {
  warn_unknown(...names(), c(names(formals(method)), "trace"), "the method does not take that")
  method
}

#' @rdname gpuChunkedFit-terms
#' @export
drop1.gpuChunkedFit <- function(object, scope, ...) {
  entry_point({
    object <- upgraded(object)
    scope <- if (missing(scope)) stats::drop.scope(object$terms) else scope
    if (is_linear(object)) {
      method <- check_method_dots(standing_method("drop1", "lm"), ...)
      return(as_input_error(method(standing_lm(object, short_fit(object, "drop1()")), scope, ...)))
    }
    with_refits(object, "drop1()", NULL, function(refits) {
      method <- check_method_dots(standing_method("drop1", "glm", glm.fit = refits$fit), ...)
      as_input_error(method(standing_glm(object), scope, ...))
    })
  })
}

#' @rdname gpuChunkedFit-terms
#' @export
add1.gpuChunkedFit <- function(object, scope, ...) {
  entry_point({
    object <- upgraded(object)
    need_source(object, "add1()")
    if (!missing(scope) && !is.null(scope) && !is.character(scope)) {
      scope <- as_input_error(stats::add.scope(object$terms, stats::update.formula(object, scope)))
    }
    if (missing(scope) || !length(scope)) {
      abort_argument("scope", "must have terms that can be added")
    }
    terms <- with_labels(object, scope)
    if (is_linear(object)) {
      return(add1_linear(object, scope, terms, ...))
    }
    with_refits(object, "add1()", terms, function(refits) {
      map <- added_design(object, refits$stored()$summary)
      fit <- standing_glm(object, map)
      if (!has_offset(object)) {
        fit["offset"] <- list(NULL)
      }
      method <- check_method_dots(standing_method("add1", "glm", glm.fit = refits$fit), ...)
      as_input_error(method(fit, scope, x = map, ...))
    })
  })
}

add1_linear <- function(object, scope, terms, ...) {
  blueprint <- stored_blueprint(object, terms)
  summary <- if (is.null(blueprint)) {
    reduce_source(source_of(object), extended_blueprint(object, terms))
  } else {
    c(object$origin, list(blueprint = blueprint))
  }
  map <- added_design(object, summary)
  x <- standing_design(mapped_factor(summary$r, map), attr(map, "assign"), attr(map, "rows"))
  # Given `x`, the method wants only their sum, which is the response.
  fit <- standing_lm(object, list(residuals = summary$r[, "response"], fitted.values = 0))
  method <- check_method_dots(standing_method("add1", "lm"), ...)
  as_input_error(method(fit, scope, x = x, ...))
}

# The map of a summary that has more terms than the fit, and perhaps fewer rows.
added_design <- function(fit, summary) {
  rows <- summary$counts[["rows"]]
  if (rows < fit$rows) {
    warn(sprintf("using the %.0f/%.0f rows from a combined fit", rows, fit$rows))
  }
  coding <- shared_coding(fit, summary$blueprint, summary$variables)
  standing_design(coding$map, coding$assign, rows)
}

#' @rdname gpuChunkedFit-terms
#' @export
extractAIC.gpuChunkedFit <- function(fit, scale = 0, k = 2, ...) {
  check_method_dots(function(test) NULL, ...)
  rows <- upgraded(fit)$rows
  stand_in <- unclass(fit)[c("df.residual", "aic")]
  stand_in$residuals <- standing_for(sqrt(fit$deviance), rows)
  method <- standing_method("extractAIC", if (is_linear(fit)) "lm" else "glm")
  method(structure(stand_in, class = "lm"), scale, k)
}

#' @rdname gpuChunkedFit-terms
#' @export
profile.gpuChunkedFit <- function(fitted, ...) {
  entry_point({
    if (is_linear(fitted)) {
      abort_input("profile() is for generalised linear models. confint() is exact for this fit")
    }
    fitted <- upgraded(fitted)
    need_source(fitted, "a profile of the likelihood")
    if (getRversion() < "4.4") {
      need_package("MASS", "a profile of the likelihood")
    }
    found <- with_refits(fitted, "profile()", NULL, function(refits) {
      method <- check_method_dots(standing_method("profile", "glm", glm.fit = refits$fit), ...)
      as_input_error(method(standing_glm(fitted), ...))
    })
    `attr<-`(found, "original.fit", fitted)
  })
}
