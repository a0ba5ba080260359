# A fit without what rounding chooses. Its decomposition is judged by what is made from it.
firm_parts <- function(fit) {
  if (!inherits(fit, "lm")) {
    return(fit)
  }
  fit$family <- fit$family[c("family", "link")]
  list(names(fit), class(fit), fit[setdiff(names(fit), c("qr", "effects", "R"))], fit$qr$pivot)
}

test_devices("fits are base R's, whatever the terms and arguments", {
  for (case in 1:12) {
    d <- mixed_table()
    expect_as_base(random_fit_call("lm", sample(c("y", "cbind(y, count)"), 1)), "lm", firm_parts)
    expect_as_base(random_fit_call("glm", "count", family = "poisson"), "glm.fit", firm_parts)
  }
  expect_as_base(
    part = firm_parts,
    expression(
      lm(y ~ a * g, d, x = TRUE, y = TRUE),
      stats::lm("y ~ a", d),
      with(d, lm(y ~ f, contrasts = list(f = "contr.sum"))),
      glm(factor(case) ~ a, binomial("probit"), d, x = TRUE, maxit = 2),
      glm(cbind(case, count) ~ g, quasibinomial, d[sample(nrow(d)), ], trace = FALSE),
      update(lm(y ~ a, d), . ~ . + g),
      aov(y ~ f * a, d),
      summary(aov(y ~ a + Error(f), d)),
      summary(manova(cbind(y, count) ~ a + g, d))$stats
    )
  )
})

test_devices("what follows a linear fit is base R's", {
  for (case in 1:14) {
    d <- mixed_table()
    fit <- eval(random_fit_call("lm", "y"))
    new <- transform(mixed_table(20), f = replace(f, 2, NA), a = replace(a, 3, NA))
    expect_as_base(expression(
      drop1(fit, test = "F"),
      add1(fit, ~ . + exposure + o:b + count, test = "Chisq"),
      lm.influence(fit),
      hatvalues(fit),
      cooks.distance(fit),
      rstudent(fit),
      dfbetas(fit),
      influence.measures(fit)$infmat,
      predict(fit, se.fit = TRUE),
      predict(fit, interval = "prediction", level = 0.9),
      predict(fit, new, interval = "confidence"),
      predict(fit, d[1, ], se.fit = TRUE),
      predict(fit, d, type = "terms", se.fit = TRUE)
    ))
  }
})

test_devices("what follows a generalised fit is base R's", {
  families <- list(count = poisson(), case = binomial("cloglog"), positive = Gamma("log"))
  for (response in rep(names(families), 3)) {
    d <- mixed_table()
    family <- families[[response]]
    fit <- eval(random_fit_call("glm", response, family = quote(family)))
    expect_as_base(
      tolerance = 1e-6,
      expression(
        anova(fit, test = "Rao"),
        drop1(fit, test = "LRT"),
        add1(fit, ~ . + y + o:b, test = "Rao"),
        influence(fit),
        rstandard(fit),
        predict(fit, type = "response", se.fit = TRUE),
        predict(fit, d[1:9, ], se.fit = TRUE)
      )
    )
  }
})

test_devices("stepwise paths, profiles and MASS's fits are base R's", {
  skip_if_not_installed("MASS")
  d <- mixed_table(150)
  linear <- lm(y ~ a + b + g + l, d)
  counts <- glm(count ~ a + b + g, poisson, d, offset = log(exposure))
  expect_as_base(quote(step(linear, ~ (a + b + f + g + l)^2)), c("drop1", "add1", "lm"), firm_parts)
  expect_as_base(quote(step(counts, ~ . + f + l)), c("drop1", "add1", "glm"), firm_parts)
  expect_as_base(quote(MASS::stepAIC(linear, ~ . + f)), c("dropterm", "addterm"), firm_parts)
  expect_as_base(quote(MASS::stepAIC(counts, ~ . + f)), c("dropterm", "addterm"), firm_parts)
  expect_as_base(quote(MASS::glm.nb(count ~ a + offset(b), d)), "glm.fit", firm_parts, 1e-6)
  expect_as_base(quote(drop1(MASS::glm.nb(count ~ a + g, d))), "drop1", tolerance = 1e-6)
  expect_as_base(expression(confint(counts), profile(counts, "a")$a), "profile", tolerance = 1e-6)
  robust <- MASS::rlm(y ~ a + g, d)
  expect_as_base(expression(drop1(robust), predict(robust, d, se.fit = TRUE)))
})

test_devices("a level of one row has leverage one, and separation warns as in R", {
  d <- mixed_table(80)
  d$g[5] <- "alone"
  fit <- lm(y ~ a + g, d)
  expect_identical(at_any_size(withGpu(hatvalues(fit)))[[5]], 1)
  expect_identical(at_any_size(withGpu(cooks.distance(fit)))[[5]], NaN)
  apart <- suppressWarnings(glm(a > 0 ~ a + b + f, binomial, d))
  expect_as_base(quote(anova(apart)), part = function(table) table$Df)
})

test_that("sub-models read no rows again", {
  withr::local_options(gpurs.device = "cpu")
  d <- withr::with_seed(1, mixed_table(300))
  calls <- at_any_size(gpuProfile(drop1(stats:::lm(y ~ a + g + f, d))))$calls
  expect_identical(tail(calls$size, 3), c("7 x 5", "7 x 4", "7 x 4"))
})

test_devices("a glm's design goes to the card once for all its sub-models", devices = "gpu", {
  # Each step also brings back a triangle, which must be small beside the design.
  x <- gaussian_matrix(20000, 200)
  parts <- data.frame(
    a = I(x[, 1:50]),
    b = I(x[, 51:100]),
    c = I(x[, 101:150]),
    d = I(x[, 151:200])
  )
  fit <- gpuGlm(rpois(20000, 2) ~ ., poisson, parts)
  before <- native_bytes_moved()
  expect_equal(withGpu(drop1(fit)), drop1(fit))
  expect_lt(sum(native_bytes_moved() - before), 1.5 * 8 * length(x))
})

test_that("a spline basis has base R's bits", {
  withr::local_options(gpurs.device = "cpu")
  withr::local_seed(1)
  for (case in 1:60) {
    x <- sample(list(1:12, round(rnorm(9), 2), c(NA, NaN, 1:8), rexp(300, 0.3)), 1)[[1]]
    x <- sample(x, 200, TRUE, prob = runif(length(x))^sample(c(1, 6), 1))
    names(x) <- if (runif(1) < 0.3) paste0("r", 1:200)
    extras <- list(
      df = sample(2:7, 1),
      knots = c(3, 0.5),
      intercept = TRUE,
      Boundary.knots = c(7, -1)
    )[runif(4) < c(0.8, 0.2, 0.3, 0.3)]
    for (basis in expression(splines::ns, splines::bs)) {
      call <- as.call(c(basis, quote(x), extras))
      ours <- at_any_size(all_of(bquote(withGpu(.(call))), environment()))
      expect_identical(ours, all_of(call, environment()), label = deparse1(call))
    }
  }
  d <- transform(mixed_table(), age = round(10 * b))
  expect_as_base(quote(splines::bs(d$age, 5, degree = 2)), "bs")
  expect_as_base(quote(predict(lm(y ~ splines::ns(age, 3), d), d[-(1:9), ])), "ns")
  expect_as_base(quote(terms(lm(y ~ splines::ns(age, 3), d))), "ns")
  expect_as_base(quote(splines::ns(d$b, 20, Boundary.knots = c(0.1, 0.9))), "ns", tolerance = 0)
  expect_as_base(quote(splines::ns(rep(1, 9))), "splineDesign")
  expect_as_base(quote(splines::ns(d$g)), NA)
})

test_that("bad models get R's own errors", {
  withr::local_options(gpurs.device = "cpu")
  d <- withr::with_seed(1, mixed_table())
  fit <- stats::lm(y ~ a + g, d)
  expect_as_base(
    by = NA,
    expression(
      lm(y ~ absent, d),
      lm(y ~ a, absent),
      lm(y ~ log(w), d),
      lm(y ~ a + b + sum, d, singular.ok = FALSE),
      lm(y ~ a, d, weights = -w),
      lm(y ~ gappy, d, na.action = na.fail),
      lm(y ~ a, d, subset = FALSE),
      coef(lm(f ~ a, d)),
      coef(lm(y ~ a, d, unknown = 1)),
      glm(y ~ a, poisson, d),
      glm(count ~ a, poisson, d, start = 1),
      coef(glm(count ~ a, poisson, d, method = function(x, ...) stop(class(x)[1]))),
      predict(fit, transform(d, g = "new")),
      drop1(fit, "absent")
    )
  )
})

test_that("data that only gpurs can take is still fitted", {
  d <- withr::with_seed(1, mixed_table())[c("y", "a", "count")]
  expect_equal(coef(withGpu(lm(y ~ a, chunks_of(d, 25)))), coef(lm(y ~ a, d)))
  expect_equal(coef(withGpu(lm("y ~ a", chunks_of(d, 25)))), coef(lm(y ~ a, d)))
  counts <- withGpu(glm(count ~ a, poisson, d, useSingle = TRUE))
  expect_equal(coef(counts), coef(glm(count ~ a, poisson, d)), tolerance = 1e-4)
  expect_identical(counts$call[[1]], quote(glm))
  skip_if_not_installed("bit64")
  wide <- transform(d, count = bit64::as.integer64(count))
  expect_equal(coef(withGpu(lm(y ~ count, wide))), coef(lm(y ~ count, d)))
})

test_that("results hold nothing of gpurs, and work in an R that has not loaded it", {
  skip_if_not_installed("MASS")
  file <- withr::local_tempfile()
  in_new_process(arguments = list(file), function(file) {
    useGpu()
    assign("d", quakes[rep(1:1000, 20), ], globalenv())
    made <- eval(
      envir = globalenv(),
      quote(list(
        lm(mag ~ depth + factor(stations %/% 10), d),
        lm("mag ~ depth + lat", d),
        do.call(lm, list(mag ~ depth + lat, quote(d))),
        glm(stations ~ mag + depth, poisson, d),
        glm(stations ~ mag + depth, poisson, d, method = glm.fit),
        MASS::glm.nb(stations ~ mag + depth, d),
        step(aov(mag ~ depth + lat, d), trace = 0)
      ))
    )
    saveRDS(list(d = get("d"), made = made), file, compress = FALSE)
  })
  seen <- callr::r(args = list(file), function(file) {
    saved <- readRDS(file)
    assign("d", saved$d, globalenv())
    tables <- suppressWarnings(lapply(saved$made, function(fit) anova(update(fit, . ~ . + long))))
    list(vapply(tables, function(table) "long" %in% rownames(table), NA), loadedNamespaces())
  })
  expect_true(all(seen[[1]]))
  expect_false("gpurs" %in% seen[[2]])
})

test_that("large calls are taken unasked, and small ones never reach gpurs", {
  withr::local_options(gpurs.device = "cpu")
  calls <- expression(
    fit <- lm(y ~ x + f),
    counts <- glm(count ~ x + f, poisson, list(count = count, x = x, f = f)),
    predict(fit, list(x = x, f = f)),
    predict(counts, se.fit = TRUE),
    hatvalues(fit),
    drop1(fit),
    anova(counts),
    qr.resid(fit$qr, y),
    splines::ns(count, 2),
    cor(x),
    scale(x),
    prcomp(x),
    hclust(dist(head(x, 400)))
  )
  for (n in c(80, 7e4)) {
    x <- withr::with_seed(1, gaussian_matrix(n, 30))
    y <- x[, 1] + sin(1:n)
    count <- 1:n %% 7
    f <- gl(2, 1, n)
    for (call in calls) {
      before <- acceleration$taken
      withGpu(eval(call))
      expect_identical(acceleration$taken > before, n > 80, label = paste(n, deparse1(call)))
    }
  }
})

test_that("a table of B-splines has R's bits", {
  withr::local_options(gpurs.device = "cpu")
  withr::local_seed(1)
  for (case in 1:80) {
    ord <- sample(5, 1)
    knots <- sort(c(rep(c(0, 9), sample(c(ord, ord, 1), 1)), sample(0:9, sample(0:6, 1), TRUE)))
    x <- sample(list(0:9, runif(20, 0, 9), runif(9, 4, 5), c(-1, 3), c(NA, 3), numeric()), 1)[[1]]
    extras <- list(derivs = sample(0:1, 1), outer.ok = TRUE, sparse = FALSE)[runif(3) < 0.2]
    call <- as.call(c(quote(splines::splineDesign), list(knots, x, ord), extras))
    ours <- at_any_size(all_of(bquote(withGpu(.(call))), environment()))
    expect_identical(ours, all_of(call, environment()), label = deparse1(call))
  }
  expect_as_base(quote(splines::splineDesign(0:9, 3:6)), "splineDesign")
})
