test_that("fits in the first stored format open whole", {
  withr::local_options(gpurs.device = "cpu")
  stored <- readRDS(test_path("fixtures", "fits-version-1.rds"))
  file <- local_csv_files(stored$data)
  for (name in names(stored$fits)) {
    fit <- stored$fits[[name]]
    expected <- stored$results[[name]]
    expect_equal(list(vcov = vcov(fit), aic = AIC(fit)), expected[1:2])
    expect_output(print(summary(fit, correlation = TRUE)), "Correlations")
    expect_true(is.numeric(confint(fit)))
    if (name == "multinom") {
      expect_equal(predict(fit, mtcars, "probs"), expected$predicted)
    } else {
      for (newdata in list(gpuCsv(file), stored$data, data.table::fread(file))) {
        expect_equal(unname(suppressWarnings(predict(fit, newdata))), expected$predicted)
      }
    }
  }
})
