# The order in which R lists its oldest objects must change nothing but the time of a collection.

test_that("old objects are in order after each full collection, and only under useGpu()", {
  is_sorted_after <- function(step) {
    force(step)
    gc()
    native_are_old_objects_sorted()
  }
  dying <- function() {
    for (k in 1:3) {
      reg.finalizer(new.env(), function(env) reg.finalizer(new.env(), identity))
    }
  }
  seen <- withGpu(c(is_sorted_after(NULL), replicate(4, is_sorted_after(dying()))))
  expect_identical(seen, rep(TRUE, 5))
  expect_false(is_sorted_after(NULL))
  expect_true(withGpu(is_sorted_after(NULL)))
})

test_that("old objects that refer to young ones keep them, and garbage is still freed", {
  churn <- function() {
    withr::local_seed(1)
    # Each length falls in another of R's classes of size.
    value <- function(k) list(as.character(k), runif(sample(c(1, 2, 4, 8, 16, 40), 1)))
    homes <- lapply(1:500, function(k) list2env(list(x = value(k), chain = pairlist(k))))
    freed <- 0
    for (round in 1:12) {
      for (k in sample(500, 100)) {
        homes[[k]]$x[[sample(2, 1)]] <- value(k)
        homes[[k]]$chain <- c(homes[[k]]$chain, round)
      }
      reg.finalizer(homes[[round]], function(env) freed <<- freed + 1)
      homes[[round]] <- list2env(as.list(homes[[round]]))
      # Sorts while the changed objects wait for a collection.
      native_sort_old_objects(FALSE)
      native_sort_old_objects(acceleration$state != "off")
      gc(full = round %% 3 == 0)
      lapply(1:2000, value)
    }
    gc()
    list(lapply(homes, as.list, sorted = TRUE), freed)
  }
  expected <- churn()
  expect_identical(expected[[2]], 12)
  expect_identical(withGpu(churn()), expected)
})
