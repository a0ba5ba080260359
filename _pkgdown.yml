template:
  bootstrap: 5

reference:
  - title: Unchanged scripts
    contents: [withGpu, gpuProfile]
  - title: Linear algebra
    contents: [gpuMatMult, gpuSolve, gpuBacksolve, gpuDeterminant, gpuMatrix]
  - title: Decompositions
    contents: [gpuQr, gpuChol, gpuEigen, gpuSvd, gpuIrlba, gpuPrcomp, gpuScale]
  - title: Models
    contents: [gpuLm, gpuGlm, gpuGlmMany, gpuGlmMany-methods, gpuLsfit, gpuMultinom, gpuMultinom-methods]
  - title: Survival
    contents: [gpuCoxph]
  - title: Mixed models
    contents: [gpuLmer]
  - title: Boosted trees
    contents: [gpuBoost, gpuBoost-methods, gpuBoostExport]
  - title: Data larger than memory
    contents: [gpuCsv, gpuChunkedFit]
  - title: Distances and clustering
    contents: [gpuDist, gpuHclust, gpuKmeans, gpuKnn]
  - title: Pairs of columns
    contents: [gpuCor, gpuCov, gpuTtest, gpuGranger, gpuMi]
  - title: The machine
    contents: [gpurs-package, gpuInfo, gpuInstallCuda, gpuLastRun, chooseGpu, gpuCalibrate, gpuBenchmark]

# docs/ holds the manual, so the site is built elsewhere.
destination: build/site
