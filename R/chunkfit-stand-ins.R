# Lets R's own methods for lm and glm work on a fit in chunks, so that tables, tests and warnings
# are those of the R in use. A method runs as a copy, made in this process, among replacements for
# the few functions by which it meets the rows. Its fit is a stand-in, whose values say in their
# attribute `rows` how long they should be.
#
# An lm stands on the rows of its factor. For a glm the design is the map from the wide basis, so
# that some columns of it are a sub-model, and a linear predictor or an offset is a point.

standing_for <- function(x, rows) `attr<-`(x, "rows", rows)

# A copy of the method of `generic` for `class`, among the replacements and any more in `...`.
standing_method <- function(generic, class, ...) {
  counting <- function(count) function(x) attr(x, "rows", TRUE) %or% count(x)
  name <- paste0(generic, ".", class)
  # Before R 4.4, MASS has the method of profile().
  method <- asNamespace("stats")[[name]] %or% asNamespace("MASS")[[name]]
  replacements <- list(
    length = counting(length),
    nrow = counting(nrow),
    NROW = counting(NROW),
    model.matrix = function(object, ...) object[["x"]],
    model.frame = function(formula, ...) formula,
    model.response = function(data, ...) data[["y"]],
    model.offset = function(x) x[["offset"]],
    model.weights = function(x) 1,
    lm.fit = function(x, y, ...) if (ncol(x)) unrecorded(gpuLm.fit(x, y)) else stats::lm.fit(x, y),
    ...
  )
  among <- list2env(replacements, parent = environment(method))
  # The methods of anova() hand lists of fits to each other.
  for (name in paste0("anova.", class, c("", "list"))) {
    among[[name]] <- `environment<-`(get(name, asNamespace("stats")), among)
  }
  `environment<-`(method, among)
}

standing_design <- function(x, assign, rows) structure(x, assign = assign, rows = rows)

standing_lm <- function(fit, short = short_fit(fit)) {
  short$residuals <- standing_for(short$residuals, fit$rows)
  short$x <- if (!is.null(short[["x"]])) standing_design(short$x, fit$assign, fit$rows)
  shared <- c("terms", "call", "assign", "df.residual", "contrasts", "xlevels")
  short[shared] <- fit[shared]
  structure(short, class = "lm")
}

# `x` is the map. Its residuals are the points from which a pass can find them.
standing_glm <- function(fit, x = NULL) {
  rows <- fit$rows
  x <- x %or% design_map(fit)
  parts <- list(
    x = standing_design(x, attr(x, "assign") %or% fit$assign, rows),
    y = standing_for(0, rows),
    residuals = standing_for(fit$origin[c("point", "solved_at")], rows),
    offset = numeric(nrow(x)),
    method = "glm.fit",
    prior.weights = 1
  )
  fit[names(parts)] <- parts
  `class<-`(fit, c(class(fit), "glm"))
}
