# Recognises the families whose arithmetic the native code has, by their functions and never by
# their names.

# The links of make.link(). The native code knows them by the same names.
link_names <- c(
  "logit",
  "probit",
  "cauchit",
  "cloglog",
  "identity",
  "log",
  "sqrt",
  "1/mu^2",
  "inverse"
)

known <- new.env(parent = emptyenv())

# Each has its `variance` as glm/family.rs names it, and its `preparation` as glm_many/problem.rs
# does. That of the name given comes first, since it is the likeliest to match.
known_families <- function(name) {
  entry <- function(family, variance, preparation) {
    list(family = family, variance = variance, preparation = preparation)
  }
  if (is.null(known$families)) {
    quasi <- function(variance) do.call(stats::quasi, list(variance = variance))
    known$families <- list(
      gaussian = entry(stats::gaussian(), "constant", "gaussian"),
      binomial = entry(stats::binomial(), "binomial", "binomial"),
      quasibinomial = entry(stats::quasibinomial(), "binomial", "binomial"),
      poisson = entry(stats::poisson(), "poisson", "poisson"),
      quasipoisson = entry(stats::quasipoisson(), "poisson", "poisson"),
      Gamma = entry(stats::Gamma(), "gamma", "positive"),
      inverse.gaussian = entry(stats::inverse.gaussian(), "inverse_gaussian", "positive"),
      quasi = entry(quasi("constant"), "constant", "plain"),
      entry(quasi("mu(1-mu)"), "binomial", "quasi_proportion"),
      entry(quasi("mu"), "poisson", "quasi_positive"),
      entry(quasi("mu^2"), "quasi_square", "quasi_positive"),
      entry(quasi("mu^3"), "quasi_cube", "quasi_positive")
    )
  }
  first <- match(name[1], names(known$families), 0L)
  if (!first && is.null(known$families$shaped) && isNamespaceLoaded("MASS")) {
    shaped <- "negative_binomial"
    known$families$shaped <- entry(MASS::negative.binomial(1), shaped, shaped)
  }
  c(known$families[first], known$families)
}

# Whether `family` has the same code from the same package as `reference`, in the parts named.
has_parts_of <- function(family, reference, parts) {
  ours <- .subset(family, parts)
  theirs <- .subset(reference, parts)
  if (!identical(ours, theirs, ignore.environment = TRUE)) {
    return(FALSE)
  }
  for (k in seq_along(ours)) {
    homes <- list(environment(ours[[k]]), environment(theirs[[k]]))
    if (!identical(topenv(homes[[1L]], NULL), topenv(homes[[2L]], NULL))) {
      return(FALSE)
    }
  }
  TRUE
}

# The value of `name` that the parts named all close over, or NULL.
shared_parameter <- function(family, parts, name) {
  values <- unique(lapply(family[parts], function(part) get0(name, environment(part))))
  if (length(values) == 1L && is.numeric(values[[1]]) && length(values[[1]]) == 1L) {
    as.double(values[[1]])
  }
}

native_link <- function(family, more = NULL) {
  if (is.null(known$links)) {
    known$links <- lapply(link_names, stats::make.link)
  }
  place <- match(.subset2(family, "link"), link_names, 0L)[1L]
  name <- link_names[place]
  parts <- c("linkinv", "mu.eta", more)
  if (isTRUE(place > 0L) && has_parts_of(family, known$links[[place]], c(parts, "valideta"))) {
    return(list(link = name, lambda = 0))
  }
  if (has_parts_of(family, stats::power(0.25), c(parts, "valideta"))) {
    list(link = "power", lambda = shared_parameter(family, parts, "lambda"))
  }
}

native_variance <- function(family) {
  parts <- c("variance", "dev.resids", "validmu")
  for (entry in known_families(family$family)) {
    if (has_parts_of(family, entry$family, parts)) {
      is_shaped <- entry$variance == "negative_binomial"
      theta <- if (is_shaped) shared_parameter(family, parts[1:2], ".Theta") else 0
      return(list(variance = entry$variance, theta = theta))
    }
  }
}

# The `link` with its exponent and the `variance` with its shape, or NULL for another family.
native_family <- function(family) {
  parts <- c(native_link(family), native_variance(family))
  if (sum(lengths(parts)) == 4L) parts
}

# The same with its `preparation`, if the native code can also find the starting values.
prepared_native_family <- function(family) {
  is_match <- function(entry) identical(family$initialize, entry$family$initialize)
  preparation <- Find(is_match, known_families(family$family))["preparation"]
  parts <- c(native_link(family, "linkfun"), native_variance(family), preparation)
  if (sum(lengths(parts)) == 5L) parts
}

as_family <- function(family, caller) {
  if (is.character(family) && length(family) == 1L) {
    family <- get0(family, caller, mode = "function")
  }
  if (is.function(family)) {
    family <- family()
  }
  parts <- c("linkfun", "linkinv", "variance", "dev.resids", "aic", "mu.eta")
  is_family <- is.list(family) && !is.null(family$family)
  for (part in parts) {
    is_family <- is_family && is.function(.subset2(family, part))
  }
  if (!is_family) {
    abort_argument("family", "must be a family such as binomial(), its function or its name")
  }
  family
}

# Whether these are single trials of a binomial family, for which its own functions would take
# longer than the fit does on a GPU.
is_single_trials <- function(family, y, weights) {
  identical(.subset2(family, "family"), "binomial") &&
    (is.null(weights) || all(range(weights) == 1)) &&
    is_plain(y) &&
    !is.matrix(y) &&
    is_like_binomial(family) &&
    checked(native_is_binary(y))
}

is_like_binomial <- function(family) {
  reference <- known_families("binomial")[[1]]$family
  identical(family$initialize, reference$initialize) &&
    has_parts_of(family, reference, c("aic", "dev.resids"))
}

# Runs the family's own preparation, which may recode the response and the weights. What is `given`
# has the response `y`, and any `weights`, `offset`, `etastart` and `mustart`.
initialise_family <- function(family, x, given, start = NULL) {
  shape <- dim(x)
  state <- list(family = family, x = x, nobs = NROW(given$y), nvars = shape[2L], n = NULL)
  state[c("start", "etastart", "mustart")] <- list(start, given$etastart, given$mustart)
  state <- list2env(state, new.env(FALSE, .getNamespace("stats")))
  state$binary <- is_single_trials(family, given$y, given$weights)
  state$y <- if (state$binary) as.double(given$y) else given$y
  state$weights <- given$weights %or% checked(native_repeated(1, shape[1L]))
  state$offset <- given$offset %or% checked(native_repeated(0, shape[1L]))
  if (state$binary) {
    return(state)
  }
  as_input_error(eval(family$initialize, state))
  state$mustart <- given$mustart %or% state$mustart
  if (!is_numeric_response(state$y) || length(state$y) != shape[1L]) {
    abort_input("the response must be one numeric column for the ", family$family, " family")
  }
  check_finite(state$y, "the response")
  state
}

starting_eta <- function(family, data) {
  if (!is.null(data$etastart)) {
    return(data$etastart)
  }
  if (!is.null(data$mustart)) {
    return(as_input_error(family$linkfun(data$mustart)))
  }
  ends <- family$linkfun(c(0.25, 0.75))
  ends[1] + data$y * (ends[2] - ends[1])
}

# The deviance of the rows at `mean`, which is one number or one for each.
deviance_at <- function(family, data, mean) {
  if (data$binary && length(mean) == 1L) {
    successes <- sum(data$y)
    return(sum(family$dev.resids(c(0, 1), mean, c(length(data$y) - successes, successes))))
  }
  sum(family$dev.resids(data$y, mean, data$weights))
}

# Minus twice the log-likelihood. For single trials it is the deviance.
family_aic <- function(family, data, mu, deviance) {
  if (data$binary) deviance else family$aic(data$y, data$n, mu, data$weights, deviance)
}

# Whether a family accepts these linear predictors and means.
is_valid_for <- function(family, eta, mu) {
  (is.null(family$valideta) || isTRUE(family$valideta(eta))) &&
    (is.null(family$validmu) || isTRUE(family$validmu(mu)))
}

# NA if it is to be estimated. From version 4.3 on, R's families say which.
fixed_dispersion <- function(family) {
  family[["dispersion"]] %or% if (family$family %in% c("binomial", "poisson")) 1 else NA
}

has_fixed_dispersion <- function(family) !is.na(fixed_dispersion(family))

# The numerator of an estimated dispersion.
pearson_sum <- function(weights, residuals) sum((weights * residuals^2)[weights > 0])

dispersion_of <- function(family, pearson, df) {
  if (has_fixed_dispersion(family)) {
    fixed_dispersion(family)
  } else if (df > 0) {
    pearson / df
  } else {
    NaN
  }
}
