# Which functions of base, stats, splines and MASS are replaced, and how.

# - `work` is an expression in the function's arguments: see enter().
# - `ours` gives the result from the arguments that were supplied, and from the `frame` of the
#   call if it asks for that. Arguments may have the S3 `classes` listed, and no others.
# - `locals(frame)` gives functions that one call is to use in place of R's.
# - `compared(result, arguments)` gives what to compare, or is NULL for a call not to be repeated.
# - `unforced` names the arguments that only the model frame depends on.
#
# A function with neither `ours` nor `locals` gains from the replacements that it calls.
new_rule <- function(
  work = Inf,
  ours = NULL,
  classes = NULL,
  locals = NULL,
  compared = function(found, arguments) found,
  unforced = NULL
) {
  mget(names(formals()))
}

# The same rule for several functions.
rules_for <- function(names, ...) stats::setNames(rep(list(new_rule(...)), length(names)), names)

# A generic, and the method that gpurs stands in for.
with_generic <- function(method, work, ...) {
  both <- list(new_rule(work), new_rule(work, ...))
  stats::setNames(both, c(sub("[.].*", "", method), method))
}

# The work of factoring the argument `x`, times `factor`.
factoring <- function(factor = 1) bquote(.(factor) * NROW(x) * NCOL(x)^2)

table_classes <- c("data.frame", "data.table", "tbl", "tbl_df")

algebra_rules <- function() {
  # BLAS and LAPACK do about thirty operations in the time of one elsewhere.
  in_blas <- factoring(1 / 30)
  substitution <- quote(NROW(x)^2 * NCOL(x) / 30)
  product <- function(...) new_rule(..., compared = product_parts)
  on_q <- quote(if (is.list(qr)) 4 * length(qr[["qr"]]) * NCOL(y) else -1)
  c(
    list(
      `%*%` = product(
        quote(if (is.list(x)) Inf else length(x) * (1 + NCOL(y) / 30)),
        function(x, y) if (is_deferred(x)) deferred_product(x, y) else gpuMatMult(x, y),
        "gpurs_deferred"
      ),
      crossprod = product(
        quote(length(x) * (1 + NCOL(if (is.null(y)) x else y) / 30)),
        function(x, y = NULL) gpuCrossprod(x, y)
      ),
      tcrossprod = product(
        quote(length(x) * (1 + NROW(if (is.null(y)) x else y) / 30)),
        function(x, y = NULL) gpuTcrossprod(x, y)
      ),
      chol2inv = new_rule(in_blas, \(...) gpuChol2inv(...)),
      backsolve = new_rule(substitution, \(...) gpuBacksolve(...)),
      forwardsolve = new_rule(substitution, \(...) gpuForwardsolve(...)),
      det = new_rule(in_blas),
      eigen = new_rule(factoring(), \(...) gpuEigen(...), table_classes, compared = eigen_parts),
      svd = new_rule(factoring(), \(...) gpuSvd(...), table_classes, compared = svd_parts),
      qr.Q = new_rule(
        quote(if (is.list(qr)) 4 * length(qr[["qr"]]) * NCOL(qr[["qr"]]) else -1),
        q_columns,
        "qr"
      ),
      qr.qy = product(on_q, \(qr, y) apply_q(qr, y, "qy"), "qr"),
      qr.qty = product(on_q, \(qr, y) apply_q(qr, y, "qty"), "qr"),
      qr.fitted = product(on_q, \(qr, y) apply_q(qr, y, "fitted"), "qr"),
      qr.resid = product(on_q, \(qr, y) apply_q(qr, y, "resid"), "qr"),
      qr.coef = new_rule(on_q, q_coefficients, "qr")
    ),
    rules_for(c("qr.X", "qr.solve")),
    with_generic(
      "solve.default",
      quote(NROW(a)^2 * (NCOL(a) + if (missing(b)) 0 else NCOL(b)) / 10),
      square_solution
    ),
    with_generic("chol.default", in_blas, \(...) gpuChol(...)),
    with_generic("determinant.matrix", in_blas, \(...) gpuDeterminant(...)),
    with_generic("qr.default", factoring(), linpack_qr, table_classes, compared = qr_parts)
  )
}

multivariate_rules <- function() {
  # R cannot take a deferred matrix, nor the linkages that only gpuHclust() has.
  own <- c("flexible", "flexible group", "wpgma")
  of_tree <- bquote(if (is.list(d) || any(as.list(method) %in% .(own))) Inf else 40 * length(d))
  right <- quote(as.double(NCOL(if (is.null(y)) x else y)))
  # With few columns on a side, Pearson's method is R's own loop either way, and what gpurs keeps of
  # each column may outweigh the result.
  gains <- bquote(NCOL(x) * .(right) >= max(64, 50 * (NCOL(x) + .(right)) - 1e7))
  of_pairs <- bquote(
    NROW(x) *
      (20 + NCOL(x)) *
      .(right) *
      switch(
        if (is.character(method)) substr(method[1L], 1L, 1L) else "",
        k = NROW(x) / 20,
        s = 1,
        .(gains)
      )
  )
  c(
    list(
      cor = new_rule(of_pairs, correlations, table_classes),
      cov = new_rule(of_pairs, \(...) gpuCov(...), table_classes),
      dist = new_rule(
        quote((NROW(x) > 8L) * NROW(x)^2 * (2 + NCOL(x))),
        distances_as_asked,
        table_classes
      ),
      hclust = new_rule(of_tree, tree_as_asked, c("dist", "gpurs_deferred")),
      princomp = new_rule(),
      princomp.default = new_rule(compared = princomp_parts),
      cancor = new_rule(compared = cancor_parts),
      cmdscale = new_rule(compared = cmdscale_parts)
    ),
    rules_for(c("cov.wt", "mahalanobis")),
    rules_for(c("heatmap", "prcomp.formula", "princomp.formula"), compared = NULL),
    with_generic(
      "scale.default",
      quote(100 * NROW(x) * NCOL(x)),
      \(...) gpuScale(...),
      table_classes
    ),
    list(
      prcomp = new_rule(),
      prcomp.default = new_rule(
        factoring(4),
        \(...) gpuPrcomp(...),
        table_classes,
        NULL,
        prcomp_parts
      ),
      as.matrix = new_rule(quote(if (inherits(x, "dist")) Inf else -1)),
      as.matrix.dist = new_rule(quote(100 * length(x)), distance_matrix, "dist")
    )
  )
}

model_rules <- function() {
  of_fit <- function(fit) {
    size <- bquote(4 * length(.(fit)$residuals) * (length(.(fit)$coefficients)^2 + 500))
    bquote(if (is.list(.(fit)) && inherits(.(fit), "lm")) .(size) else -1)
  }
  fitting <- function(each, factor) {
    bquote(if (is.list(x)) Inf else .(factor) * NROW(x) * (NCOL(x)^2 + .(each)))
  }
  linear <- function(x, y, ..., method = "qr") {
    if (identical(method, "qr")) gpuLm.fit(design_of(x), y, ...) else decline("R gives a warning")
  }
  per_value <- quote(100 * length(x))
  responses <- c("gpurs_deferred", "AsIs", "Date", "POSIXct", "POSIXt")
  framed <- c("formula", "data", "subset", "weights", "na.action", "offset", "etastart", "mustart")
  measures <- c("hatvalues", "cooks.distance", "rstandard", "rstudent", "dfbeta", "dfbetas")
  c(
    list(
      lm = new_rule(locals = fit_locals("gpuLm"), compared = fit_parts, unforced = framed),
      glm = new_rule(locals = fit_locals("gpuGlm"), compared = fit_parts, unforced = framed),
      ns = new_rule(per_value, basis_by_value("ns"), locals = natural_spline_locals),
      bs = new_rule(per_value, basis_by_value("bs")),
      glm.nb = new_rule(locals = fit_locals(NULL), compared = NULL),
      glm.fit = new_rule(
        fitting(500, 4),
        function(x, y, ...) gpuGlm.fit(design_of(x), y, ...),
        c("gpurs_deferred", "AsIs", "factor", "ordered", "family"),
        compared = fit_parts
      ),
      predict.lm = new_rule(locals = prediction_locals),
      confint.glm = new_rule(locals = function(frame) list(asNamespace = mirror_of)),
      profile = new_rule(of_fit(quote(fitted))),
      profile.glm = new_rule(locals = glm_submodel_locals, compared = function(found, ...) {
        c(found)
      }),
      influence.measures = new_rule(compared = function(found, ...) found$infmat)
    ),
    rules_for(c("lm.fit", "lm.wfit"), fitting(50, 1), linear, responses, compared = fit_parts),
    rules_for(c("aov", "manova", "step", "stepAIC"), compared = NULL),
    rules_for(c("anova", "drop1", "dropterm", "confint"), of_fit(quote(object))),
    # New terms or rows may make much work for a small fit.
    rules_for(c("add1", "addterm", "predict"), quote(if (inherits(object, "lm")) Inf else -1)),
    rules_for(c("lm.influence", "qr.influence"), locals = influence_locals),
    rules_for(c("drop1.lm", "add1.lm"), locals = lm_submodel_locals),
    rules_for(
      paste0(c("anova", "drop1", "add1", "dropterm", "addterm"), ".glm"),
      locals = glm_submodel_locals
    ),
    rules_for(c("influence", measures), of_fit(quote(model))),
    rules_for(c(
      paste0(c("influence", measures, "dropterm", "addterm"), ".lm"),
      paste0(c("influence", "cooks.distance", "rstandard", "rstudent", "predict"), ".glm"),
      "dffits",
      "covratio",
      "hat"
    ))
  )
}

# All of those by name, once the replacements have first been laid.
rules <- new.env(parent = emptyenv())
