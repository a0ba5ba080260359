# A pass over new data, which gets the types and levels that a fit's data had.

# What `add(total, blueprint, values, n)` makes of each chunk of a fit's new data in turn, or NULL
# without rows.
fold_newdata <- function(fit, blueprint, newdata, add) {
  blueprint[c("fixed", "in_order")] <- list(fitted_types(fit, blueprint), TRUE)
  if (is_source(newdata)) {
    source <- as_source(newdata)
  } else {
    newdata <- as_input_error(as.data.frame(newdata))
    source <- frame_source(newdata, nrow(newdata))
    blueprint$is_whole <- TRUE
  }
  # Files are read with the types that the fit's had, if they pass through the same transform.
  is_same <- !is.null(source$transform) && identical(transform_text(source), fit[["transform"]])
  text <- names(types_of_kind(blueprint$fixed$data, "text"))
  blueprint$types <- new_schema()$types
  if (describe_source(source)$is_text && is.null(source$transform)) {
    blueprint$types$file[text] <- list(c(new_type(character()), is_bare = TRUE))
  } else if (describe_source(source)$is_text && is_same) {
    blueprint$types$file <- blueprint$fixed$file
  }
  is_same <- is_same && identical(environment(source$transform), fit$enclosed$home)
  owners <- c(as.character(names(blueprint$expressions)), if (is_same) "")
  check_enclosed(fit, source$transform, owners)
  adding <- function(total, blueprint, x) add(total, blueprint, x, attr(x, "chunk")$rows)
  fold_source(source, blueprint, adding)$totals[[1]]
}

transform_text <- function(source) if (!is.null(source$transform)) deparse(source$transform)

# The types of a fit, where each column also has the `labels` of the terms that use it.
fitted_types <- function(fit, blueprint) {
  types <- renewed_types(fit$types)
  for (term in intersect(names(fit$xlevels), names(blueprint$expressions))) {
    for (name in intersect(free_names(blueprint$expressions[term]), names(types$data))) {
      types$data[[name]]$labels <- union(types$data[[name]]$labels, fit$xlevels[[term]])
    }
  }
  types
}
