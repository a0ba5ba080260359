# What stands in for what under useGpu(), and when the original does the work instead. The help page
# is made from this table.

bundled_packages <- c("base", "stats", "splines", "MASS", "parallel", "compiler")
replaced_packages <- c(
  bundled_packages,
  "class",
  "cluster",
  "FNN",
  "irlba",
  "lme4",
  "lmerTest",
  "nlme",
  "purrr",
  "RANN",
  "survival"
)

# One row, for the `functions` of those packages that are named.
#
# - `by` and `unless` are for the help page: what gpurs does, and when it falls back.
# - `is_large` is an expression in a function's arguments, which begins each call. It may use only
#   base R, and must cost next to nothing beside a small call. Without it, the function is replaced
#   only while calls are recorded.
# - `ours` gives the result from the arguments that were supplied, and from the `frame` of the call
#   and the list of its `dots` if it asks for those. Arguments may have the S3 `classes` listed, and
#   no others.
# - `prepare(frame)` comes before R's own code. It may give functions for that to use.
# - `quick(frame)` does so for a small call, which is not recorded.
# - `loop` describes its loop, whose iterations forks may share: see calling_loop().
# - `role` is "call" for one that is recorded, "step" for a part of another that is not, and
#   "caller" for a recorded function that gains from the replacements that it calls.
# - `compared(result, arguments)` gives what to compare, or is NULL for a call not to be repeated.
#   `tolerance` is for an original that converges to fewer than six digits.
# - `unforced` names the arguments that only the model frame depends on.
# - A function that `has_device` takes small calls too while they are recorded or the card is
#   forced.
# - Where `ours` `makes_frames`, what it calls is replaced too, for the sake of the user's terms.
# - `package` is for a name that several of the packages use.
replacement <- function(
  functions,
  by = NULL,
  unless = NULL,
  is_large = NULL,
  ours = NULL,
  classes = NULL,
  prepare = NULL,
  quick = NULL,
  loop = NULL,
  role = if (is.null(is_large)) "caller" else "call",
  compared = function(found, arguments) found,
  tolerance = NULL,
  unforced = NULL,
  has_device = TRUE,
  makes_frames = FALSE,
  package = NULL
) {
  mget(names(formals()))
}

# A row whose work the exported function named does, given all of the call's arguments.
replaced_by <- function(own, functions, unless, is_large, ...) {
  ours <- function(...) get(own)(...)
  replacement(functions, sprintf("[%s()]", own), unless, is_large, ours, ...)
}

table_classes <- c("data.frame", "data.table", "tbl", "tbl_df")

# The same for a function that also takes a data frame.
of_table <- function(own, functions, unless, is_large, compared = function(found, ...) found) {
  replaced_by(own, functions, unless, is_large, table_classes, compared = compared)
}

algebra_replacements <- function() {
  # These functions only copy a matrix and call LAPACK, so below this order nothing is left to gain
  # once that call is replaced.
  order <- factoring_orders[["chol"]]
  is_big <- function(x, least = order) bquote(length(.(x)) >= .(least^2) && is.double(.(x)))
  factoring <- function(values, least) {
    is_matrix_over(values, bquote(.(cells) * min(NROW(x), NCOL(x))), least)
  }
  packed <- quote(.subset2(qr, "qr"))
  has_q <- function(least) {
    work <- bquote((NROW(y) >= 100) * length(.(packed)) * as.double(NCOL(y)))
    bquote(!is.object(y) && length(y) >= 2e4 && is.list(qr) && .(is_over(work, least)))
  }
  on_q <- function(name, ...) {
    unless <- "LAPACK's decomposition, and values that are not finite"
    replacement(paste0("qr.", name), "blocked reflections", unless, ..., classes = "qr")
  }
  applying <- function(name) {
    on_q(name, has_q(1e6), function(qr, y) apply_q(qr, y, name), compared = product_parts)
  }
  is_big_x <- is_big(quote(x))
  is_big_a <- is_big(quote(a), factoring_orders[["solve"]])
  is_tall <- bquote(.(factoring(2e4, 2e6)) && NCOL(x) > 4L)
  odd <- "values that are not finite"
  list(
    replacement("solve.default", "[gpuSolve()]", odd, is_big_a, square_solution),
    replaced_by("gpuChol", "chol.default", paste("`pivot = TRUE`, and", odd), is_big_x),
    replaced_by("gpuChol2inv", "chol2inv", odd, bquote(size[1L] >= .(order) && !is.na(size[1L]))),
    replaced_by("gpuBacksolve", "backsolve", odd, is_big_x),
    replaced_by("gpuForwardsolve", "forwardsolve", odd, is_big_x),
    replaced_by("gpuDeterminant", "determinant.matrix", odd, is_big_x),
    of_table("gpuEigen", "eigen", "an unsymmetric matrix", factoring(513^2, 513^3), eigen_parts),
    of_table("gpuSvd", "svd", odd, factoring(2e5, 1e8), svd_parts),
    replacement(
      "qr.default",
      "[gpuQr()]",
      "`LAPACK = TRUE`",
      is_tall,
      linpack_qr,
      table_classes,
      compared = qr_parts
    ),
    on_q("Q", bquote(is.list(qr) && length(.(packed)) >= 5e4), q_columns),
    applying("qy"),
    applying("qty"),
    applying("fitted"),
    applying("resid"),
    on_q("coef", has_q(3e6), q_coefficients),
    replacement(c("det", "qr.X", "qr.solve"))
  )
}

multivariate_replacements <- function() {
  right <- quote(as.double(NCOL(if (is.null(y)) x else y)))
  # With few columns on a side, Pearson's method is R's own loop either way, and what gpurs keeps of
  # each column may outweigh the result.
  gains <- bquote(
    NCOL(x) * .(right) >= max(if (NROW(x) < 1e5) 256 else 64, 50 * (NCOL(x) + .(right)) - 1e7)
  )
  method <- quote(if (is.character(method)) substr(method[1L], 1L, 1L) else "")
  of_pairs <- bquote(
    NROW(x) * (20 + NCOL(x)) * .(right) * switch(.(method), k = NROW(x) / 20, s = 1, .(gains))
  )
  length_of <- function(x) bquote((if (is.object(.(x))) 1e4 else length(.(x))))
  values <- bquote(.(length_of(quote(x))) + .(length_of(quote(y))))
  has_columns <- quote(!is.null(dim(x)) || !is.null(dim(y)))
  may_gain <- bquote(.(values) >= 1e3 && (!missing(method) || (.(values) >= 1e4 && .(has_columns))))
  has_pairs <- bquote(.(may_gain) && .(is_over(of_pairs, 1e6)))
  # R cannot take a deferred matrix, nor the linkages that only gpuHclust() has.
  has_tree <- quote(
    (!missing(method) &&
      is.character(method) &&
      switch(method[1L], flexible = , `flexible group` = , wpgma = TRUE, FALSE)) ||
      if (is.double(d) || is.integer(d)) any(attr(d, "Size") >= 250L, na.rm = TRUE) else is.list(d)
  )
  is_worth_scaling <- is_matrix_over(2e4, cells, quote(if (isFALSE(scale)) 3e5 else 2e4))
  is_wide <- is_matrix_over(1e4, bquote(.(cells) * NCOL(x)), 3e5)
  few <- "Pearson's method with few columns"
  list(
    replacement("cor", "[gpuCor()]", few, has_pairs, correlations, table_classes),
    of_table("gpuCov", "cov", few, has_pairs),
    replacement(
      "dist",
      "[gpuDist()], or within `hclust()` [gpuDistClust()]",
      "infinite values in binary distances",
      bquote(.(is_matrix_over(600, quote(NROW(x)^2 * (2 + NCOL(x))), 1e6)) && NROW(x) > 8L),
      distances_as_asked,
      table_classes
    ),
    replacement(
      "hclust",
      "[gpuHclust()]",
      "distances that are not finite",
      has_tree,
      tree_as_asked,
      c("dist", "gpurs_deferred")
    ),
    replacement(
      "as.matrix.dist",
      "threads",
      "distances that are integers",
      quote(attr(x, "Size")[1L] >= 150L && is.double(x)),
      distance_matrix,
      "dist"
    ),
    of_table("gpuScale", "scale.default", "a centre or scale that is not finite", is_worth_scaling),
    of_table("gpuPrcomp", "prcomp.default", "values that are not finite", is_wide, prcomp_parts),
    replacement("princomp.default", compared = princomp_parts),
    replacement("cancor", compared = cancor_parts),
    replacement("cmdscale", compared = cmdscale_parts),
    replacement(c("cov.wt", "mahalanobis")),
    replacement(c("heatmap", "prcomp.formula", "princomp.formula"), compared = NULL)
  )
}

model_replacements <- function() {
  part <- function(fit, name) bquote(length(.subset2(.(as.name(fit)), .(name))))
  is_large_fit <- function(fit, least, rank = 0) {
    width <- part(fit, "coefficients")
    work <- bquote(.(part(fit, "residuals")) * (.(width)^2 + 500))
    bquote(is.list(.(as.name(fit))) && .(work) >= .(least) && .(width) > .(rank))
  }
  predicted <- bquote(
    if (missing(newdata) || is.null(newdata)) {
      .(part("object", "residuals"))
    } else if (is.list(newdata) && length(newdata)) {
      NROW(.subset2(newdata, 1L))
    } else {
      0
    }
  )
  fitting <- function(each, least) {
    work <- bquote(NROW(x) * (NCOL(x)^2 + .(each)))
    bquote((is.object(x) || length(x) >= 2000) && (is.list(x) || .(is_over(work, least))))
  }
  linear <- function(x, y, ..., method = "qr") {
    if (identical(method, "qr")) gpuLm.fit(design_of(x), y, ...) else decline("R gives a warning")
  }
  fitter <- function(name) {
    replacement(
      name,
      is_large = quote(...length() > 0L && any(...names() == "useSingle", na.rm = TRUE)),
      prepare = prepare_fit,
      quick = quick_fit,
      role = "caller",
      compared = fit_parts,
      unforced = c("formula", "data", "na.action", extra_arguments)
    )
  }
  spline <- function(name, prepare = NULL) {
    is_large <- quote(length(x) >= 1e4 && is.numeric(x))
    unless <- "knots at or beyond the boundaries"
    replacement(name, "one threaded pass", unless, is_large, spline_basis(name), prepare = prepare)
  }
  on_design <- function(functions, by, is_large, prepare, ...) {
    replacement(functions, by, "a fit that keeps its `x`", is_large, prepare = prepare, ...)
  }
  summary <- function(name, quick) {
    unless <- "further arguments, and a fit with aliased columns"
    replacement(name, "less bookkeeping", unless, FALSE, quick = quick, role = "step")
  }
  resident <- "fits on one copy of the design"
  measures <- c("influence", "hatvalues", "cooks.distance", "rstandard", "rstudent")
  list(
    fitter("lm"),
    fitter("glm"),
    replacement(
      "model.frame.default",
      "less bookkeeping, and a threaded copy of the data",
      "`subset`, `xlev`, and variables of other classes than factors and bases",
      is_frame_large,
      prepare = prepare_model_frame,
      quick = quick_frame,
      role = "step"
    ),
    replacement(
      "model.matrix.default",
      "less bookkeeping, and no large matrix for `lm()`, `glm()` and `glm.nb()`",
      "contrasts of your own, and names that are not ASCII",
      bquote(!missing(data) && .row_names_info(data, 2L) >= .(least_deferred_rows)),
      prepare = prepare_model_matrix,
      quick = quick_design,
      role = "step"
    ),
    replacement(
      c("lm.fit", "lm.wfit"),
      "[gpuLm.fit()]",
      "values that are not finite",
      fitting(50, least_fit_operations),
      linear,
      c("gpurs_deferred", "AsIs", "Date", "POSIXct", "POSIXt"),
      compared = fit_parts
    ),
    replacement(
      "glm.fit",
      "[gpuGlm.fit()]",
      "values that are not finite",
      fitting(500, 1e6),
      function(x, y, ...) gpuGlm.fit(design_of(x), y, ...),
      c("gpurs_deferred", "AsIs", "factor", "ordered", "family"),
      quick = quick_glm_fit,
      compared = fit_parts
    ),
    summary("summary.lm", quick_lm_summary),
    summary("summary.glm", quick_glm_summary),
    spline("ns", basis_locals),
    replacement(
      "poly",
      "R's own QR, so that a basis has the same bits without gpurs",
      NULL,
      quote(length(x) >= 5e3),
      prepare = basis_locals,
      role = "step"
    ),
    spline("bs"),
    replacement(
      "splineDesign",
      "R's values, placed without tables of indices",
      "values outside the knots, and `sparse`",
      quote(length(x) >= 5e3),
      prepare = spline_design_locals
    ),
    on_design(
      "predict.lm",
      "products without the design matrix",
      bquote(is.list(object) && as.double(.(predicted)) * .(part("object", "coefficients")) >= 2e6),
      prediction_locals
    ),
    on_design(
      c("drop1.lm", "add1.lm"),
      "fits on the triangular factor",
      is_large_fit("object", 5e6),
      lm_submodel_locals
    ),
    on_design(
      paste0(c("anova", "drop1", "add1", "dropterm", "addterm"), ".glm"),
      resident,
      is_large_fit("object", 1e6),
      glm_submodel_locals
    ),
    on_design(
      "profile.glm",
      resident,
      is_large_fit("fitted", 1e6),
      glm_submodel_locals,
      compared = \(found, ...) c(found)
    ),
    replacement(
      "lm.influence",
      "leverages from blocked reflections",
      "a rank up to 12",
      is_large_fit("model", 2e6, 12),
      prepare = influence_locals
    ),
    replacement(c("aov", "manova", "step", "stepAIC", "glm.nb"), compared = NULL),
    replacement("influence.measures", compared = function(found, ...) found$infmat),
    replacement(c(
      paste0(c(measures, "dfbeta", "dfbetas", "dropterm", "addterm"), ".lm"),
      paste0(c(setdiff(measures, "hatvalues"), "predict", "confint"), ".glm"),
      c("dffits", "covratio", "hat")
    ))
  )
}

# These compute nothing. They bring the replacements to packages that load, and to workers.
spreading_replacements <- function() {
  spreading <- function(functions, by, unless, prepare) {
    replacement(functions, by, unless, TRUE, prepare = prepare, role = "step")
  }
  list(
    spreading(
      c("dyn.load", "namespaceExport"),
      "R's own, after which what has loaded is reached",
      NULL,
      prepare_loading
    ),
    spreading(
      c("sendData.SOCKnode", "sendData.SOCK0node"),
      "sends a worker its task within `withGpu()`",
      "a worker without gpurs",
      prepare_task
    ),
    spreading("source", "hands each statement over for fusing", "`verbose = TRUE`", prepare_source),
    spreading(
      c("tryCmpfun", "tryCompile"),
      "R's own compiler, which then makes code that can be fused",
      NULL,
      compile_with_sites
    ),
    spreading(
      c("optim", "optimHess", "nlm", "nlminb"),
      "hands the objective over for fusing",
      NULL,
      handing(c("fn", "gr", "f", "objective", "gradient"))
    ),
    replacement(
      c("serialize", "saveRDS", "save"),
      "R's own, which then writes functions with only R's code",
      is_large = quote(!exists("object", inherits = FALSE) || !is.atomic(object)),
      prepare = prepare_saving,
      role = "step"
    )
  )
}

replacement_table <- function() {
  computing <- c(algebra_replacements(), multivariate_replacements(), model_replacements())
  arrays <- c(array_replacements(), sorting_replacements())
  packages <- c(
    mixed_replacements(),
    cox_replacements(),
    neighbour_replacements(),
    irlba_replacements(),
    list(arima_replacement())
  )
  c(computing, packages, arrays, loop_replacements(), spreading_replacements())
}

# The same for the BLAS and LAPACK. `ops/blas/routines.rs` decodes each routine's arguments.
routine_table <- function() {
  products <- "a result with `NaN`"
  singular <- "a matrix that is singular or nearly so"
  small <- "an order up to 512"
  list(
    replacement(c("dgemm", "dsyrk", "dsymm", "dtrmm"), "products", products),
    replacement(c("dtrsm", "dtrtrs", "dtrtri"), "triangular solves", "a zero on the diagonal"),
    replacement(c("dpotrf", "dpotrs", "dposv", "dpotri"), "Cholesky's method", singular),
    replacement(c("dgetrf", "dgesv", "dgetri"), "LU", singular),
    replacement("dgetrs", "LU", "a transposed system"),
    replacement(c("dgeqrf", "dormqr", "dorgqr"), "Householder's QR", "extreme values"),
    replacement(
      "dgels",
      "least squares by QR",
      "a matrix that is transposed, wide or nearly singular"
    ),
    replacement("dsyevr", "eigenvalues", paste0(small, ", and a part of the spectrum")),
    replacement("dsyevd", "eigenvalues", small),
    replacement("dsyev", "eigenvalues", paste0(small, ", and vectors")),
    replacement("dgesdd", "singular values", small)
  )
}

# The rows as a list for the help page. Those that say the same are joined.
markdown_list <- function(rows) {
  rows <- Filter(function(row) !is.null(row$by), rows)
  says <- vapply(rows, \(row) paste0(c(row$by, row$unless), ".", collapse = " Falls back for "), "")
  functions <- split(lapply(rows, `[[`, "functions"), factor(says, unique(says)))
  named <- vapply(functions, function(names) toString(paste0("`", unlist(names), "`")), "")
  paste0("* ", named, ": ", names(named), collapse = "\n")
}
