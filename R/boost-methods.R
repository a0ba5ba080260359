#' Using boosted trees
#'
#' Methods for a fit of [gpuBoost()].
#'
#' `predict()` finds columns by name and levels by label, and converts other types
#' and units to the fit's. A level that no fitted row had counts as missing, with one
#' warning. A row whose offset is missing gets `NA`. A column that is absent is an
#' error, also if only an offset uses it.
#'
#' A predictor's importance is the share of all the splits' gains that its own have.
#'
#' @param object,x A fit, or for `print()` also its summary.
#' @param newdata A data frame or a source. A fit to a data frame
#'   needs none for its own rows.
#' @param type Whether to predict on the scale of the `"link"` or the `"response"`.
#' @param nrounds How many of the first trees to use.
#' @param which What to plot: the `"loss"` by round, the `"importance"`, or both.
#' @param most The number of predictors to show.
#' @param digits The number of significant digits.
#' @param ... Graphical parameters, for `plot()`. Otherwise disregarded, with a warning.
#' @return `predict()` and [fitted()] give a value for each row. `summary()` gives a
#'   list whose `importance` is a data frame with a row for each `predictor`: its
#'   shares of the `gain` and of the `cover`, and its number of `splits`.
#' @examples
#' fit <- gpuBoost(Species == "virginica" ~ ., binomial, iris, nrounds = 20)
#' summary(fit)$importance
#' plot(fit)
#' predict(fit, iris[c(1, 51, 101), ], type = "response", nrounds = 5)
#' @name gpuBoost-methods
NULL

#' @rdname gpuBoost-methods
#' @export
predict.gpuBoost <- function(object, newdata = NULL, type = "link", nrounds = object$nrounds, ...) {
  entry_point({
    chkDots(...)
    on_response <- match_choice(type, "type", c("link", "response")) == "response"
    trees <- first_trees(object, nrounds)
    eta <- if (!is.null(newdata)) {
      check_rows(newdata, "newdata")
      boosted_values(upgraded(object), native_trees(object, trees), newdata)
    } else if (nrounds == object$nrounds) {
      object[["linear.predictors"]]
    }
    if (is.null(eta)) {
      abort_input("`newdata` must be given for fewer rounds, and for a fit in chunks")
    }
    if (on_response && length(eta)) object$family$linkinv(eta) else eta
  })
}

boosted_values <- function(fit, native, newdata) {
  add <- function(parts, blueprint, values, n, coded) {
    offset <- chunk_offset(blueprint, values)
    if (!length(offset) %in% c(0L, n)) {
      abort_input("`offset` must be one column")
    }
    c(parts, list(tree_sums(fit, native, coded(values, n), offset)))
  }
  parts <- fold_coded(fit, native$bins, prediction_blueprint(fit), newdata, add)
  eta <- bind_rows(parts %or% list(double()))
  names(eta) <- if (is.data.frame(newdata)) row.names(newdata)
  eta
}

#' @export
fitted.gpuBoost <- function(object, ...) {
  chkDots(...)
  predict(object, type = "response")
}

#' @export
formula.gpuBoost <- function(x, ...) formula.gpuChunkedFit(x, ...)

#' @export
family.gpuBoost <- function(object, ...) family.gpuChunkedFit(object, ...)

#' @export
residuals.gpuBoost <- function(object, ...) {
  abort_input("boosted trees keep no response. Compare it with fitted() or predict()")
}

#' @rdname gpuBoost-methods
#' @export
print.gpuBoost <- function(x, digits = max(3L, getOption("digits") - 3L), ...) {
  chkDots(...)
  print_boost_heading(x, digits)
  invisible(x)
}

print_boost_heading <- function(x, digits) {
  counted <- function(n, noun) paste0(format_count(n), " ", noun, if (n != 1) "s")
  sizes <- c(counted(x$nobs, "row"), counted(nrow(x$predictors), "predictor"))
  trees <- paste(counted(x$nrounds, "tree"), "of the", x$family$family, "family")
  dropped <- "Dropped for a missing response, weight or offset: %s."
  writeLines(c(
    c("Call:", deparse(x$call), ""),
    sprintf("%s, on %s and %s.", trees, sizes[1], sizes[2]),
    if (x$dropped > 0) sprintf(dropped, counted(x$dropped, "row")),
    if (nrow(x$loss) > x$nrounds) {
      sprintf("Of %d rounds, those up to the best were kept.", nrow(x$loss))
    }
  ))
  loss <- unlist(x$loss[x$nrounds, -1L, drop = FALSE])
  cat("Mean deviance: ", toString(paste(signif(loss, digits), "in", names(loss))), ".\n", sep = "")
}

#' @rdname gpuBoost-methods
#' @export
summary.gpuBoost <- function(object, nrounds = object$nrounds, ...) {
  chkDots(...)
  trees <- first_trees(object, nrounds)
  by <- factor(trees$predictor, seq_len(nrow(object$predictors)))
  share <- function(x) {
    sums <- vapply(split(x, by), sum, 1, USE.NAMES = FALSE)
    if (any(sums > 0)) sums / sum(sums) else sums
  }
  importance <- data.frame(
    predictor = object$predictors$name,
    gain = share(trees$gain),
    cover = share(trees$cover),
    splits = tabulate(by, nlevels(by))
  )
  importance <- `row.names<-`(importance[order(-importance$gain), ], NULL)
  kept <- unclass(object)[c("call", "family", "nobs", "dropped", "predictors", "loss", "nrounds")]
  if (nrounds < object$nrounds) {
    kept[c("nrounds", "loss")] <- list(as.integer(nrounds), object$loss[seq_len(nrounds), ])
  }
  structure(c(kept, list(importance = importance)), class = "summary.gpuBoost")
}

#' @rdname gpuBoost-methods
#' @export
print.summary.gpuBoost <- function(x, digits = max(3L, getOption("digits") - 3L), most = 20, ...) {
  entry_point({
    chkDots(...)
    shown <- utils::head(x$importance, check_count(most, "most"))
    print_boost_heading(x, digits)
    cat("\nImportance:\n")
    shown[c("gain", "cover")] <- round(shown[c("gain", "cover")], digits)
    print(format(shown, scientific = FALSE), row.names = FALSE)
    if (nrow(x$importance) > nrow(shown)) {
      cat("and", nrow(x$importance) - nrow(shown), "more in $importance\n")
    }
    invisible(x)
  })
}

#' @rdname gpuBoost-methods
#' @export
plot.gpuBoost <- function(x, which = c("loss", "importance"), most = 20, ...) {
  which <- vapply(which, match_choice, "", "which", c("loss", "importance"))
  shown <- utils::head(summary(x)$importance, check_count(most, "most"))
  if (length(which) > 1L && all(graphics::par("mfrow") == 1L)) {
    old <- graphics::par(mfrow = c(1L, length(which)))
    on.exit(graphics::par(old))
  }
  for (panel in which) {
    if (panel == "loss") plot_loss(x, ...) else plot_importance(shown, ...)
  }
  invisible(x)
}

plot_loss <- function(
  fit,
  xlab = "Round",
  ylab = "Mean deviance",
  col = 1,
  lty = 1:2,
  type = "l",
  ...
) {
  losses <- fit$loss[-1L]
  graphics::matplot(fit$loss$round, losses, type, lty, xlab = xlab, ylab = ylab, col = col, ...)
  if (ncol(losses) > 1L) {
    graphics::legend("topright", names(losses), col = col, lty = lty, bty = "n")
  }
  if (nrow(losses) > fit$nrounds) {
    graphics::abline(v = fit$nrounds, lty = 3L, col = "grey40")
  }
}

plot_importance <- function(shown, xlab = "Share of the gain", pch = 16, ...) {
  graphics::dotchart(rev(shown$gain), rev(shown$predictor), xlab = xlab, pch = pch, ...)
}
