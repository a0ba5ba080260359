# Unchanged calls of other packages whose time is in large dense algebra, under withGpu() and in
# plain R. The device is the dispatcher's choice. Plain R runs once, and is also the check.
options(gpurs.device = "auto")
gpurs::useGpu()
gpurs::useGpu(FALSE)

in_package <- function(job, code, part = identity, tolerance = 1e-6) {
  package <- sub("::.*", "", job)
  if (!is_wanted(job) || !requireNamespace(package, quietly = TRUE)) {
    return(invisible())
  }
  code <- substitute(code)
  env <- parent.frame()
  plain <- function() {
    set.seed(1)
    part(eval(code, env))
  }
  # The inputs are made on first use.
  lapply(all.vars(code), get0, env)
  expected <- NULL
  base <- seconds(function() expected <<- plain())
  measure(job, function() withGpu(plain()), function(found) agrees(found, expected, tolerance))
  results[[job]]$base <<- base
  cat(sprintf("%-52s %9.4f s in plain R: %.1f times\n", "", base, base / results[[job]]$seconds))
}

covariance <- function(n) {
  x <- normal(n, 40)
  tcrossprod(x) / 40 + diag(seq(1, 2, length.out = n))
}
delayedAssign("general", Matrix::Matrix(normal(8000, 8000)))
delayedAssign("rates", normal(4000, 4000) / 20)
delayedAssign("tall", normal(5000, 3000))
delayedAssign("sigma", covariance(4000))
delayedAssign("features", normal(5000, 10))
delayedAssign("abundances", normal(4000, 3000))

# Through compiled code.
in_package("Matrix::solve, dense, 8000", Matrix::solve(general), \(x) x@x[1:1e4])
in_package("expm::expm, 4000", expm::expm(rates, method = "Ward77"))
in_package("expm::`%^%`, 4000", expm::`%^%`(rates, 50))
# Through R's functions.
in_package("MASS::ginv, 5000 x 3000", MASS::ginv(tall))
in_package("mvtnorm::rmvnorm, 4000", mvtnorm::rmvnorm(100, sigma = sigma))
in_package("corpcor::pseudoinverse, 5000 x 3000", corpcor::pseudoinverse(tall))
in_package(
  "kernlab::kpca, 5000",
  kernlab::kpca(features, features = 5),
  \(fit) kernlab::rotated(fit)
)
in_package("vegan::rda, 4000 x 3000", vegan::rda(abundances), \(fit) fit$CA$eig)
