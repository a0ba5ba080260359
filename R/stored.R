# Brings what earlier releases saved up to date. docs/architecture.md lists the formats.

# For each class, the step from each version to the next.
upgrades <- list(
  gpuMultinom = list(function(fit) c(fit, list(covariance = inverse_information(fit$Hessian)))),
  gpuBoost = list(function(fit) c(fit, list(enclosed = list()))),
  gpuChunkedFit = list(
    function(fit) c(fit, list(types = types_of_terms(fit), has_doubled_quotes = TRUE)),
    function(fit) {
      fit$rows <- fit[["rows"]] %or% fit$nobs
      fit$types <- with_owners(fit$types, fit$terms)
      c(fit, list(origin = origin_of_covariance(fit)))
    },
    function(fit) {
      names(fit$origin)[names(fit$origin) == "gapped"] <- "incomplete"
      fit$origin$context <- NULL
      c(fit, list(enclosed = list(is_opaque = TRUE)))
    }
  )
)

current_version <- function(class) length(upgrades[[class]]) + 1L

# Early versions have no number, but each added one of these fields.
added_fields <- list(gpuMultinom = "covariance", gpuChunkedFit = c("types", "origin"))

upgraded <- function(fit) {
  class <- intersect(class(fit), names(upgrades))[1]
  version <- fit[["version"]] %or% (1L + sum(added_fields[[class]] %in% names(fit)))
  if (version > current_version(class)) {
    abort_input("this fit was saved by a later version of gpurs. Update the package")
  }
  parts <- unclass(fit)
  for (step in upgrades[[class]][seq_along(upgrades[[class]]) >= version]) {
    parts <- step(parts)
  }
  structure(replace(parts, "version", current_version(class)), class = class(fit))
}

# The terms tell the types of the columns that they use as they are.
types_of_terms <- function(fit) {
  examples <- list(numeric = double(), logical = logical())
  examples[c("character", "factor", "ordered")] <- list(character())
  classes <- attr(fit$terms, "dataClasses")
  type <- function(class) list(example = examples[[class]], blank = FALSE)
  types <- lapply(classes[classes %in% names(examples)], type)
  list(terms = types, data = types[intersect(names(types), fit$columns)])
}

# The type of a call is now known by its term too, which for a transform is "".
with_owners <- function(types, terms) {
  terms <- vapply(as.list(attr(terms, "variables"))[-1], deparse1, "", backtick = TRUE)
  own <- function(types, owners) {
    named <- lapply(owners, \(owner) stats::setNames(types, sprintf("%s %s", owner, names(types))))
    c(types, unlist(named, FALSE))
  }
  types$transform <- own(as.list(types$transform), "")
  replace(types, "calls", list(own(as.list(types$calls), c(terms, "(offset)"))))
}

# An origin without a source, whose factor is a few rows with the fit's coefficients and covariance.
# Its columns are those of the design, and the aliased ones are zero.
origin_of_covariance <- function(fit) {
  kept <- !is.na(fit$coefficients)
  x <- matrix(0, fit$rank + 1L, length(kept), dimnames = list(NULL, paste0("x", seq_along(kept))))
  if (any(kept)) {
    covariance <- fit$cov.unscaled[kept, kept, drop = FALSE]
    parts <- eigen(stats::cov2cor(covariance), TRUE)
    roots <- sqrt(pmax(parts$values, .Machine$double.eps^2))
    x[seq_len(fit$rank), kept] <- t(parts$vectors) / outer(roots, sqrt(diag(covariance)))
  }
  y <- x[, kept, drop = FALSE] %*% fit$coefficients[kept] + c(numeric(fit$rank), sqrt(fit$deviance))
  map <- `dimnames<-`(diag(length(kept)), list(colnames(x), names(kept)))
  list(r = cbind(x, response = c(y)), map = map, tol = 1e-14)
}
