# R with gpurs and CUDA's libraries, for a machine that has only NVIDIA's driver and container toolkit.
# Building it accepts NVIDIA's licence: see ?gpuInstallCuda. For a driver before 580, or a card before
# Turing, add --build-arg CUDA=12.
#
#   docker build -t gpurs .
#   docker run --rm --gpus all -v "$PWD:/work" gpurs Rscript analysis.R

FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends r-base-dev r-cran-cli
COPY . /gpurs
RUN mkdir /library && R CMD INSTALL --preclean --library=/library /gpurs

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates r-base-core \
    r-recommended libopenblas0-pthread r-cran-cli r-cran-data.table r-cran-future \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /library /usr/local/lib/R/site-library
ENV LANG=C.UTF-8 R_USER_DATA_DIR=/opt NVIDIA_DRIVER_CAPABILITIES=compute,utility
ARG CUDA=13
RUN Rscript -e "gpurs::gpuInstallCuda($CUDA, ask = FALSE)"
WORKDIR /work
CMD ["R"]
