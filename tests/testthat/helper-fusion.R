# An environment as a script has it.
user_env <- function(...) list2env(list(...), parent = globalenv())

# The value of some code or its error, and each condition on the way with its call. For an argument
# that R's function forces somewhere within, that is the call of the function.
outcome_of <- function(code) {
  heard <- list()
  hear <- function(condition) {
    call <- conditionCall(condition)
    if (is.call(call) && called_name(call) %in% c("is.data.frame", "is.array", "is.matrix")) {
      call <- sys.call(sys.parents()[Position(\(x) identical(x, call), sys.calls(), right = TRUE)])
    }
    heard[[length(heard) + 1L]] <<- list(conditionMessage(condition), call)
    tryInvokeRestart(if (inherits(condition, "warning")) "muffleWarning" else "muffleMessage")
  }
  value <- try(withCallingHandlers(withVisible(code), condition = hear), silent = TRUE)
  if (inherits(value, "try-error")) list(heard) else list(heard, value, quiet_gaps(value$value))
}

# Which of the NAs have been through arithmetic.
quiet_gaps <- function(x) {
  gaps <- if (is.double(x)) x[is.na(x) & !is.nan(x)]
  matrix(writeBin(as.double(gaps), raw(), endian = "big"), 8L)[2L, ]
}

# The same bits, the signs of zeros included.
expect_same_outcome <- function(ours, theirs, label) {
  is_same <- identical(ours, theirs, num.eq = FALSE)
  testthat::expect(
    is_same,
    c(paste(label, "differs"), if (!is_same) all.equal(ours, theirs, tolerance = 0))
  )
}

# Whether some code was fused while `code` ran.
is_fused <- function(code) {
  before <- gpurs:::fusion$saved
  code
  gpurs:::fusion$saved > before
}

# So many values of a random type, which are tame or else have special ones among them.
random_values <- function(n) {
  special <- c(NA, NaN, Inf, -Inf, 0, -0, 1, -1, 2, 1e308, 1e-320, 0.5)
  x <- switch(
    sample(6, 1),
    rnorm(n),
    runif(n, 0.1, 5),
    replace(rnorm(n, 0, 3), runif(n) < 0.4, sample(special, 1))[sample.int(n)],
    sample(special, n, TRUE),
    sample(c(-3:9, if (runif(1) < 0.3) c(NA, .Machine$integer.max)), n, TRUE),
    sample(c(TRUE, FALSE, if (runif(1) < 0.3) NA), n, TRUE)
  )
  if (runif(1) < 0.1) round(x) else x
}

# An operand that mostly suits a matrix of that shape.
random_operand <- function(rows, cols) {
  sizes <- c(rows * cols, rows, cols, 1, 0, 7)
  x <- random_values(sample(sizes, 1, prob = c(30, 4, 2, 8, 0.5, 0.5)))
  if (length(x) == rows * cols && runif(1) < 0.7) {
    dim(x) <- if (runif(1) < 0.97) c(rows, cols) else c(cols, rows)
    if (runif(1) < 0.3) {
      dimnames(x) <- list(a = sample(nrow(x)), b = if (runif(1) < 0.5) sample(ncol(x)))
    }
  } else if (runif(1) < 0.2) {
    names(x) <- sample.int(length(x))
  }
  if (runif(1) < 0.15) {
    attr(x, sample(c("unit", "note"), 1)) <- sample(9, 1)
  }
  if (runif(1) < 0.03) {
    I(x)
  } else if (runif(1) < 0.01) {
    as.character(x)
  } else {
    x
  }
}

# An expression of the variables `a` to `e`. `noted()` tells when it is evaluated.
random_arithmetic <- function(depth) {
  part <- function() random_arithmetic(depth - sample(2, 1))
  pick <- function(...) sample(c(...), 1)
  flag <- function() runif(1) < 0.5
  if (depth <= 0) {
    variable <- as.name(pick(letters[1:5]))
    constant <- pick(list(2, 2L, 0.5, -1, 0, 3L, NA, TRUE))[[1]]
    return(switch(pick(1, 1, 1, 1, 2, 3), variable, call("noted", variable), constant))
  }
  subscripts <- alist(-1, 2:1, down > 0, c("2", "1"), noted(c(1, 1)), 99, 0:2, c(TRUE, FALSE))
  subscripts <- c(subscripts, rep(unname(as.list(formals(identity))), 2))
  unary <- c(quick_functions, total_functions, partial_functions, gamma_functions, "trunc", "acosh")
  switch(
    sample(16, 1, prob = c(30, 8, 3, 14, 3, 4, 4, 6, 2, 2, 2, 2, 2, 4, 2, 4)),
    call(pick(arithmetic_operators), part(), part()),
    call(pick(logical_operators), part(), part()),
    call(pick("%%", "%/%"), part(), part()),
    call(pick(unary, "atanh", "-", "-"), part()),
    call("(", part()),
    call("ifelse", call(">", part(), 0.5), part(), part()),
    as.call(c(as.name(pick("pmin", "pmax")), replicate(pick(2, 2, 3), part(), FALSE))),
    call(pick("sum", "mean", "rowSums", "colSums", "rowMeans", "colMeans"), part(), na.rm = flag()),
    call("sweep", part(), pick(1, 2), call("along", part()), pick("-", "/", "*", ">", "pmax")),
    call(
      "outer",
      quote(down),
      quote(across),
      pick(list("+", "-", "^", quote(pmin), quote(`*`)))[[1]]
    ),
    call("diag", part(), quote(length(down)), quote(length(across))),
    call(pick("pnorm", "plogis", "qnorm"), part(), part(), lower.tail = flag()),
    if (flag()) {
      call("dnorm", part(), sd = part(), log = flag())
    } else {
      call("besselK", call("tame", part()), 1.5)
    },
    as.call(c(
      quote(`[`),
      as.name(pick(letters[1:5])),
      sample(subscripts, 2, TRUE),
      drop = if (flag()) FALSE
    )),
    call(
      "%*%",
      call("whole", part()),
      call("whole", if (flag()) quote(across) else call("t", part()))
    ),
    call("inner", part(), part())
  )
}

random_variables <- function() {
  shape <- sample(c(2:6, 20, 37), 2, TRUE)
  env <- user_env(down = random_values(shape[1]), across = random_values(shape[2]))
  env$noted <- function(x) {
    message(substitute(x))
    unserialize(serialize(x, NULL))
  }
  env$inner <- as.function(alist(x = , y = , sqrt(x) * y + x), env)
  env$along <- function(x) rep_len(c(unclass(x), 1), shape[1])
  # Products of these are exact, in whatever order they are added up.
  env$whole <- function(x) round(pmin(abs(x), 50)) + 1
  env$tame <- function(x) round(pmin(x, 50), 3)
  for (name in letters[1:5]) {
    env[[name]] <- random_operand(shape[1], shape[2])
  }
  env
}

# Each kind of attributes that nine numbers without a class may have.
attributes_of_nine <- function() {
  labels <- c(letters[9:3], NA, "")
  list(
    NULL,
    list(names = labels),
    list(unit = "m"),
    list(dim = 9L, dimnames = list(k = labels)),
    list(dim = c(3L, 3L), unit = "m"),
    list(dim = c(3L, 3L), dimnames = list(i = labels[1:3], j = labels[7:9])),
    list(dim = c(3L, 3L), dimnames = list(NULL, NULL), names = labels),
    list(dim = c(i = 3L, j = 3L)),
    list(dim = c(9L, 1L), dimnames = list(labels, "only")),
    list(dim = c(1L, 9L), dimnames = list("only", labels)),
    list(dim = c(3L, 1L, 3L), dimnames = list(NULL, "only", labels[1:3])),
    list(tsp = c(1, 9, 1))
  )
}
