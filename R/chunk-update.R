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
  fit <- if (!missing(formula.) && !...length()) stored_submodel(object, call, place)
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
  is_able <- is_linear(fit) && !is.null(fit[["origin"]]) && !"." %in% all.vars(call$formula)
  model <- if (is_able) stored_model(fit, stats::terms(call$formula))
  given <- unless_failing(
    lapply(list(call[["contrasts"]], call[["singular.ok"]] %or% TRUE), eval, place),
    function(error) NULL
  )
  if (!is.null(model) && length(given) && is_same_source(fit$origin, call$data, place)) {
    solved_lm(call, fit$origin, model, fit$types, given[[1]], given[[2]])
  }
}

# Whether `data` still stands for the rows that were read. If they are gone, it stands for no
# others.
is_same_source <- function(origin, data, place) {
  source <- unless_failing(suppressWarnings(eval(data, place)), function(error) origin$source)
  identical(source, origin$source) &&
    (is.function(source) ||
      all(source_stamps(source) == origin$seen$stamps | !file.exists(source$files)))
}
