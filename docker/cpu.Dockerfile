# The command line on the CPU. Build it from the root of a checkout; see docs/docker.md.
FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY gputree gputree
COPY kernels kernels
COPY tools tools
RUN python -m venv /opt/gputree \
    && /opt/gputree/bin/pip install --no-cache-dir ".[root]" wheel
# The wheel's kernels are compiled by the Numba that will load them.
RUN /opt/gputree/bin/python tools/build_wheel.py \
    && /opt/gputree/bin/pip install --no-cache-dir --no-deps --force-reinstall dist/*.whl

FROM python:3.12-slim-bookworm
COPY --from=build /opt/gputree /opt/gputree
# Both folders are open to all, so that `docker run --user` may name anyone.
RUN useradd --uid 1000 --no-create-home gputree \
    && install -d -m 1777 /cache /data
ENV PATH=/opt/gputree/bin:$PATH \
    HOME=/cache \
    NUMBA_CACHE_DIR=/cache/numba
USER 1000
WORKDIR /data
ENTRYPOINT ["gputree"]
CMD ["--help"]
