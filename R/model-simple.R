# The frame and the design of ordinary models, whose variables are numbers, factors, flags and text.
# R's own functions take longer over them than a small fit does. Each gives NULL for any other
# model.

# Whether the `variables` of some terms are all mere names.
are_names <- function(variables) {
  names <- all.vars(variables)
  length(names) == length(variables) - 1L && identical(all.names(variables)[-1L], names)
}

# The names that a model frame gives its variables.
variable_names <- function(terms) {
  variables <- attr(terms, "variables")
  if (are_names(variables)) {
    return(all.vars(variables))
  }
  spelled <- function(x) if (is.symbol(x)) as.character(x) else deparse1(x, backtick = TRUE)
  vapply(as.vector(variables, "list")[-1L], spelled, "")
}

# As model.frame(), from the `values` of the variables of `terms` and from those of its `extras`,
# such as weights. `rows` is the data's own form of its row names, if it has any. `action` is
# "na.omit", "na.exclude" or "na.pass".
simple_frame <- function(terms, values, extras, rows, action, drops_levels) {
  if (!length(values)) {
    return(NULL)
  }
  names(values) <- variable_names(terms)
  for (name in names(extras)) {
    values[[paste0("(", name, ")")]] <- extras[[name]]
  }
  survey <- checked(native_survey_variables(values, action != "na.pass"))
  rows <- if (!is.null(survey)) frame_row_names(values[[1L]], rows)
  if (is.null(rows)) {
    return(NULL)
  }
  terms <- described_terms(terms, values, `names<-`(survey[[1L]], names(values)))
  layout <- list(names = names(values), terms = terms, row.names = rows)
  if (action != "na.pass" && survey[[2L]]) {
    kept <- stats::complete.cases(values)
    labels <- if (length(rows) == 2L) seq_along(kept) else rows
    values <- lapply(values, complete_rows_of, which(kept))
    layout$row.names <- labels[kept]
    layout$na.action <- `class<-`(`names<-`(which(!kept), labels[!kept]), substring(action, 4L))
  } else if (action != "na.pass") {
    values <- survey[[4L]]
  }
  if (drops_levels && (survey[[2L]] || survey[[3L]])) {
    values <- without_unused_levels(values)
  }
  if (!is.null(values)) `attributes<-`(values, c(layout, class = "data.frame"))
}

# The row names of a frame whose `first` variable is this, in R's own form, or NULL if they would
# come from elsewhere than the data's `rows`.
frame_row_names <- function(first, rows) {
  n <- NROW(first)
  is_numbered <- if (is.null(rows)) {
    is.null(names(first)) && is.null(dimnames(first)[[1L]])
  } else {
    length(rows) == 2L && is.integer(rows) && identical(abs(rows), c(NA, n))
  }
  if (n >= 3L) {
    if (is_numbered) {
      c(NA, n)
    } else if (length(rows) == n) {
      rows
    }
  }
}

described_terms <- function(terms, values, classes) {
  variables <- attr(terms, "variables")
  for (k in seq_len(length(variables) - 1L)) {
    if (is.matrix(values[[k]]) && is.call(variables[[k + 1L]])) {
      variables[[k + 1L]] <- stats::makepredictcall(values[[k]], variables[[k + 1L]])
    }
  }
  attr(terms, "predvars") <- variables
  attr(terms, "dataClasses") <- classes
  terms
}

# NULL if a factor would lose its contrasts with them, of which R warns.
without_unused_levels <- function(values) {
  for (k in seq_along(values)) {
    x <- values[[k]]
    if (is.object(x) && is.factor(x) && !all(tabulate(x, nlevels(x)))) {
      if (!is.null(attr(x, "contrasts"))) {
        return(NULL)
      }
      values[[k]] <- x[, drop = TRUE]
    }
  }
  values
}

complete_rows_of <- function(x, rows) {
  if (is.null(attributes(x))) {
    return(x[rows])
  }
  with_other_attributes(rows_of(unclass(x), rows), attributes(x))
}

# As model.matrix(), for the frame of those `terms`. `given` is as its `contrasts.arg`.
simple_design <- function(terms, frame, given = NULL, most_cells = Inf) {
  codings <- attr(terms, "factors")
  response <- attr(terms, "response")
  if (!length(codings) || (response && any(codings[response, ] > 0L))) {
    return(NULL)
  }
  coded <- coded_variables(.subset(frame, seq_len(dim(codings)[1L])), response, given)
  # Which of NA and NaN prevails in a product is up to R's compiler.
  if (is.null(coded) || (max(attr(terms, "order")) > 1L && anyNA(coded$variables, TRUE))) {
    return(NULL)
  }
  variables <- coded$variables
  tables <- coded$tables
  contrasts <- coded$contrasts
  has_intercept <- attr(terms, "intercept") == 1L
  # The first factor then stands in for it.
  if (!has_intercept) {
    codings[which(codings > 0L & names(variables) %in% names(contrasts))[1L]] <- 2L
  }
  rows <- attr(frame, "row.names")
  design <- checked(native_design_matrix(
    variables,
    tables,
    codings,
    has_intercept,
    rows,
    most_cells
  ))
  if (!is.null(design) && length(contrasts)) {
    attr(design, "contrasts") <- contrasts
  }
  design
}

# The `variables` with flags and text as factors, the names of their `contrasts` and the `tables` of
# those. NULL unless all are R's own.
coded_variables <- function(variables, response, given) {
  tables <- vector("list", length(variables))
  contrasts <- list()
  for (k in seq_along(variables)) {
    x <- variables[[k]]
    if (k != response && (if (is.object(x)) inherits(x, "factor") else !is.numeric(x))) {
      x <- variables[[k]] <- if (is.object(x)) x else coded_variable(x)
      name <- names(variables)[k]
      contrasts[[name]] <- given[[name]] %or%
        attr(x, "contrasts") %or%
        getOption("contrasts")[[1L + inherits(x, "ordered")]]
      tables[k] <- list(contrast_table(contrasts[[name]], length(attr(x, "levels"))))
    }
  }
  if (!anyNA(tables) && (!length(given) || all(names(given) %in% names(contrasts)))) {
    list(variables = variables, contrasts = contrasts, tables = tables)
  }
}

# Flags and text as a factor. Anything else has no levels.
coded_variable <- function(x) {
  if (is.logical(x) && is.null(dim(x))) {
    `attributes<-`(x + 1L, list(levels = c("FALSE", "TRUE"), class = "factor"))
  } else if (is.character(x) && is.null(dim(x))) {
    factor(x)
  } else {
    NA
  }
}

# The table of one of R's own contrasts by its name, NULL for treatments, and NA for any other.
contrast_table <- function(coding, count) {
  if (count > 1L && identical(coding, "contr.treatment")) {
    return(NULL)
  }
  known <- c("contr.poly", "contr.sum", "contr.helmert")
  is_known <- is.character(coding) && isTRUE(coding %in% known) && count > 1L && count <= 20L
  if (is_known) asNamespace("stats")[[coding]](count) + 0 else NA
}
