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
  if (is.null(model) || !is_same_reading(fit, call$data, place)) {
    return(NULL)
  }
  given <- list(call[["contrasts"]], call[["singular.ok"]] %or% TRUE)
  given <- unless_failing(lapply(given, eval, place), function(error) NULL)
  if (length(given)) solved_lm(call, fit$origin, model, fit$types, given[[1]], given[[2]])
}

# Whether a new reading of `data` would give the values that were read. If the files are gone, it
# would give no others.
is_same_reading <- function(fit, data, place) {
  origin <- fit$origin
  source <- unless_failing(suppressWarnings(eval(data, place)), function(error) origin$source)
  identical(source, origin$source) &&
    identical(reading_context(origin, environment(fit$terms)), origin$context) &&
    (is.function(source) ||
      all(source_stamps(source) == origin$seen$stamps | !file.exists(source$files)))
}

# What the expressions and the source of an origin take from the user's session.
reading_context <- function(origin, env) {
  source <- origin$source
  list(
    referred_values(as.expression(origin$expressions), env, origin$columns),
    referred_by(if (is.function(source)) source else source$transform, 4L)
  )
}

# The short vectors that `code` names and does not assign, and the user's functions that it calls,
# with what those refer to in turn.
referred_values <- function(code, env, except, depth = 4L) {
  value_of <- function(name) {
    x <- unless_failing(get0(name, env), function(error) NULL)
    if (is.atomic(x) && length(x) <= 1e4) x else referred_by(x, depth - 1L)
  }
  names <- setdiff(all.names(code, unique = TRUE), c(except, assigned_names(code)))
  Filter(length, lapply(stats::setNames(nm = names), value_of))
}

referred_by <- function(f, depth) {
  if (typeof(f) == "closure" && depth > 0L && !isNamespace(environment(f))) {
    list(deparse(f), referred_values(body(f), environment(f), names(formals(f)), depth))
  }
}

assigned_names <- function(code) {
  parts <- if (is.call(code) || is.expression(code)) as.list(code)
  assigns <- is.call(code) && called_name(code) %in% c("<-", "<<-", "=", "for")
  c(if (assigns) all.vars(code[[2]])[1], unlist(lapply(Filter(is.call, parts), assigned_names)))
}
