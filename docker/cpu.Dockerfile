# The command line on the CPU. Build it from the root of a checkout; see docs/docker.md.
FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY gputree gputree
COPY kernels kernels
RUN python -m venv /opt/gputree \
    && /opt/gputree/bin/pip install --no-cache-dir ".[root]"

FROM python:3.12-slim-bookworm
COPY --from=build /opt/gputree /opt/gputree
# Both folders are open to all, so that `docker run --user` may name anyone.
RUN useradd --uid 1000 --no-create-home gputree \
    && install -d -m 1777 /cache /data
ENV PATH=/opt/gputree/bin:$PATH \
    HOME=/cache \
    NUMBA_CACHE_DIR=/cache/numba
# The kernels are compiled for the processor that builds the image.
RUN gputree compile && chmod -R a+rwX /cache
USER 1000
WORKDIR /data
ENTRYPOINT ["gputree"]
CMD ["--help"]
