# The machine that .ci/run expects: Debian 12, whose compiler and linters the project is checked
# with, nvcc and micromamba. .ci/run installs the rest.
FROM debian:12
COPY --from=nvidia/cuda:13.0.0-devel-ubuntu22.04 /usr/local/cuda-13.0 /usr/local/cuda
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates git \
  && git config --global --add safe.directory '*'
ENV PATH=/usr/local/cuda/bin:$PATH CCACHE_DIR=/ccache
WORKDIR /source
