test_that("a loop that fills in its results is shared", {
  local_eager_loops()
  expect_as_in_r({
    means <- numeric(30)
    table <- matrix(NA, 30, 2)
    parts <- list(first = NULL, second = list())
    for (b in seq_len(30)) {
      drawn <- mtcars[sample(32, replace = TRUE), ]
      fit <- lm(mpg ~ wt, drawn)
      means[b] <- mean(drawn$mpg)
      table[b, ] <- coef(fit)
      parts$first[b] <- sigma(fit)
      parts$second[[paste0("b", b)]] <- nrow(unique(drawn))
    }
    list(parts, coef(fit))
  })
})

test_that("results that grow are built in R's order, with R's names", {
  local_eager_loops()
  expect_as_in_r({
    total <- hits <- 0
    rows <- frame <- backwards <- NULL
    all <- list()
    for (name in names(mtcars)) {
      row <- range(mtcars[[name]]) / 7
      total <- total + row[1] + row[2]
      if (row[2] > 1) {
        hits <- hits + 1
      }
      rows <- rbind(rows, row, rev(row), named = 1)
      frame <- rbind(frame, data.frame(name, sd = sd(mtcars[[name]])))
      backwards <- c(name, backwards)
      all[[length(all) + 1]] <- toupper(name)
    }
    all
  })
})

test_that("an iteration may read what it has put into a result", {
  local_eager_loops()
  expect_as_in_r({
    p <- is_small <- NULL
    for (i in 1:20) {
      p[i] <- t.test(rnorm(9))$p.value
      is_small[i] <- p[i] < 0.3
    }
  })
  # Here it is another iteration's element, and there another iteration changes the type.
  expect_as_in_r(
    {
      x <- y <- numeric(20)
      for (i in 1:20) {
        k <- max(1, i - 1)
        x[k] <- identity(i)
        k <- k - (i > 9)
        y[i] <- x[k]
      }
    },
    "change"
  )
  expect_as_in_r(
    {
      x <- integer(20)
      y <- list()
      for (i in 1:20) {
        x[i] <- if (i == 2) 0.5 else identity(i)
        y[[i]] <- x[i]
      }
      y
    },
    "change"
  )
})

test_that("a package's loop is shared, and its function is as it was afterwards", {
  skip_if_not_installed("mgcv")
  local_eager_loops()
  f <- function(x, stop_at = 0) {
    found <- numeric()
    for (i in seq_along(x)) {
      if (i == stop_at) {
        stop("at ", i)
      }
      if (i %% 5 == 0) {
        next
      }
      for (j in 1:2) {
        found[i] <- stats::median(x[1:i]) + j
      }
    }
    for (k in x) {
      if (k > 3) break
    }
    list(found, i, k, ls(all.names = TRUE))
  }
  f <- compiler::cmpfun(`environment<-`(f, globalenv()))
  code <- native_contents(f)
  with_sites <- function(...) {
    if (acceleration$state != "off") {
      give_loop_sites(f)
    }
    f(...)
  }
  eval(bquote(expect_as_in_r(.(with_sites)(1:30))))
  eval(bquote(expect_as_in_r(.(with_sites)(1:30, 22), "failure")))
  eval(bquote(expect_as_in_r(.(with_sites)(c(5, 6, 7)), NULL)))
  expect_identical(native_contents(f), code)
  # The functions that a statement calls get their sites unasked.
  withGpu({
    mgcv::gam(mpg ~ s(wt), data = mtcars)
    f <- fusion$borrowed[[1]][[1]]
    expect_true(has_sites(f) && environmentName(environment(f)) == "mgcv")
  })
  expect_false(has_sites(f))
})

test_that("variables end as in R, whichever iteration set them last", {
  local_eager_loops()
  expect_as_in_r({
    kept <- integer()
    for (i in 1:30) {
      if (i %% 7 == 0) {
        multiple <- format(i)
      }
      if (i > 24) {
        next
      }
      square <- prod(i, i)
      for (j in seq_len(i %% 3)) {
        kept <- append(kept, j)
      }
      tryCatch(kept[i] <- if (i == 12) stop("no") else square, error = function(error) NULL)
    }
  })
})

test_that("loops in functions and within other loops are shared, over any sequence", {
  local_eager_loops()
  expect_as_in_r({
    f <- function(over) {
      found <- NULL
      for (x in over) {
        found <- c(found, paste(class(x), x[1]))
      }
      found
    }
    list(f(mtcars), f(as.Date("2020-01-01") + 0:9), f(iris$Species[46:55]), f(NULL), f(pairlist(1)))
  })
  expect_as_in_r({
    power <- matrix(0, 2, 20)
    for (effect in 1:2) {
      for (run in 1:20) {
        power[effect, run] <- t.test(rnorm(9, effect))$p.value
      }
    }
  })
  expect_as_in_r({
    f <- function() {
      for (i in 1:12) {
        if (identity(i) == 9) return(i)
      }
    }
    g <- function() {
      for (i in 1:12) {
        identity(i)
      }
    }
    list(f(), withVisible(g()))
  })
})

test_that("a loop whose iterations depend on each other is left to R", {
  local_eager_loops()
  expect_as_in_r(
    {
      chain <- numeric(20)
      state <- 0
      for (i in 2:20) {
        chain[i] <- rnorm(1, chain[i - 1])
      }
      for (i in 1:20) {
        state <- rnorm(1, state)
      }
      for (i in 1:20) {
        if (runif(1) < 0.1) break
      }
    },
    NULL
  )
  # These cannot be told by reading the loop.
  expect_as_in_r(
    {
      found <- numeric(20)
      latest <- function() max(found)
      for (i in 1:20) {
        found[i] <- latest() + 1
      }
    },
    "change"
  )
  expect_as_in_r(
    {
      found <- numeric(20)
      for (i in 1:20) {
        if (i %% 6 == 1) {
          held <- runif(1)
        }
        found[i] <- identity(held)
      }
    },
    "change"
  )
})

test_that("an update that warns or fails does so as in R", {
  local_eager_loops()
  expect_as_in_r(
    {
      found <- numeric(20)
      for (i in 1:20) {
        found[i] <- runif(1 + (i == 15))
      }
    },
    "condition"
  )
  expect_as_in_r(
    {
      found <- matrix(0, 14, 2)
      tryCatch(
        for (i in 1:20) {
          found[i, ] <- runif(2)
        },
        error = conditionMessage
      )
    },
    "condition"
  )
  expect_as_in_r(
    {
      f <- function(x) {
        for (i in x) {
          if (i == 9) stop("at ", i)
        }
      }
      f(1:12)
    },
    "failure"
  )
  expect_as_in_r(
    for (i in sum) {
      identity(i)
    },
    NULL
  )
})

test_that("a function with such a loop is saved as R's own", {
  f <- function(n) {
    found <- NULL
    for (i in seq_len(n)) {
      found <- c(found, format(i))
    }
    found
  }
  environment(f) <- globalenv()
  file <- withr::local_tempfile()
  withGpu({
    f(5)
    saveRDS(f, file)
  })
  found <- callr::r(function(file) list(readRDS(file)(6), isNamespaceLoaded("gpurs")), list(file))
  expect_identical(found, list(format(1:6), FALSE))
})

test_that("random loops do what they do in R", {
  local_eager_loops()
  statements <- expression(
    a <- runif(1),
    b <- sample(9, 1),
    a <- b + i,
    b <- round(a),
    if (i %% 4 == 0) b <- -i,
    if (a > 0.7) next,
    x[i] <- a,
    x[i %% 3 + 1] <- peek(),
    x[b] <- i,
    a <- x[i] + 1,
    if (!is.na(x[b])) b <- 2,
    y <- c(y, b),
    y <- y + a,
    cat(b, ""),
    set.seed(i),
    for (j in seq_len(i %% 3)) {
      y <- c(y, j)
    }
  )
  before <- speculation$delivered
  for (round in local_rounds(30)) {
    body <- as.call(c(quote(`{`), quote(identity(i)), sample(statements, 4)))
    code <- bquote({
      a <- b <- x <- y <- 1
      peek <- function() if (i > 9) a else 0
      for (i in 1:14) {
        .(body)
      }
    })
    found <- script_outcome(code, function(code, env) eval(as.call(list(withGpu, code)), env))
    expect_identical(found, script_outcome(code, eval), info = deparse1(body))
  }
  expect_gt(speculation$delivered, before + 50)
})
