template:
  bootstrap: 5

reference:
  - title: Linear algebra
    contents: [gpuMatMult, gpuSolve, gpuQr, gpuMatrix]
  - title: Models
    contents: [gpuLm, gpuGlm, gpuLsfit, gpuMultinom, gpuMultinom-methods]
  - title: Data larger than memory
    contents: [gpuCsv, gpuChunkedFit]
  - title: Distances and clustering
    contents: [gpuDist, gpuHclust]
  - title: Pairs of columns
    contents: [gpuCor, gpuTtest, gpuGranger, gpuMi]
  - title: Unchanged scripts
    contents: [withGpu]
  - title: The machine
    contents: [gpurs-package, gpuInfo, gpuLastRun, chooseGpu, gpuCalibrate, gpuBenchmark]

# docs/ holds the manual, so the site is built elsewhere.
destination: build/site
