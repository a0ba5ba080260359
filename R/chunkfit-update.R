# Changing the model of a fit in chunks.

# nolint start: object_name_linter. The argument's name is R's.
#' @rdname gpuChunkedFit-terms
#' @export
update.gpuChunkedFit <- function(object, formula., ..., evaluate = TRUE) {
  # nolint end
  request <- match.call()
  request[[1]] <- quote(stats::update.default)
  request[c("object", "evaluate")] <- list(object, FALSE)
  call <- eval(request, parent.frame())
  evaluate <- check_flag(evaluate, "evaluate")
  # step() evaluates the call in another frame than the one that asks for it.
  place <- if (evaluate) parent.frame() else environment(object$terms)
  fit <- if (!missing(formula.) && !...length()) stored_submodel(upgraded(object), call, place)
  if (evaluate) {
    return(fit %or% eval(call, parent.frame()))
  }
  if (!is.null(fit)) {
    attr(call$formula, "gpurs_fit") <- fit
  }
  call
}

# The linear model that `call` would fit, if the fit's own factor gives it.
stored_submodel <- function(fit, call, place) {
  is_able <- is_linear(fit) && has_source(fit) && !"." %in% all.vars(call$formula)
  blueprint <- if (is_able) stored_blueprint(fit, stats::terms(call$formula))
  if (is.null(blueprint) || !is_same_reading(fit, call$data, place)) {
    return(NULL)
  }
  given <- list(call[["contrasts"]], call[["singular.ok"]] %or% TRUE)
  given <- unless_failing(lapply(given, eval, place), function(error) NULL)
  summary <- c(list(blueprint = blueprint), fit[c("types", "enclosed")])
  if (length(given)) solved_lm(call, fit$origin, summary, given[[1]], given[[2]])
}

# Whether a new reading of `data` is known to give the values that were read, which only files can
# show. If they are gone, it would give no others.
is_same_reading <- function(fit, data, place) {
  source <- as_source(fit$origin$source)
  given <- unless_failing(suppressWarnings(eval(data, place)), function(error) source)
  changed <- changed_files(source, fit$origin$seen)
  length(source$files) &&
    inherits(given, class(source)) &&
    identical(unclass(given)[names(source)], unclass(source)) &&
    !any(file.exists(changed)) &&
    !length(changed_values(fit, source$transform)) &&
    (length(changed) || !fit$enclosed$is_opaque)
}
