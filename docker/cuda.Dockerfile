# The command line on an NVIDIA GPU, with the GPU check, cuML and XGBoost. Build it from
# the root of a checkout; see docs/docker.md. CUDA comes as wheels, and the driver from the host.
FROM python:3.12-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md docker/cuda-requirements.txt ./
COPY gputree gputree
COPY kernels kernels
COPY tools tools
RUN python -m venv /opt/gputree \
    && /opt/gputree/bin/pip install --no-cache-dir ".[cuda13,root]" wheel -r cuda-requirements.txt
# The wheel's kernels are compiled by the Numba that will load them.
RUN /opt/gputree/bin/python tools/build_wheel.py \
    && /opt/gputree/bin/pip install --no-cache-dir --no-deps --force-reinstall dist/*.whl

FROM python:3.12-slim-bookworm
COPY --from=build /opt/gputree /opt/gputree
COPY pyproject.toml README.md /opt/checks/
COPY bench /opt/checks/bench
COPY examples /opt/checks/examples
COPY tests /opt/checks/tests
COPY tools /opt/checks/tools
# These folders are open to all, so that `docker run --user` may name anyone.
RUN useradd --uid 1000 --no-create-home gputree \
    && install -d -m 1777 /cache /data /opt/checks/build
# The second folder of PATH holds compute-sanitizer.
ENV PATH=/opt/gputree/bin:/opt/gputree/lib/python3.12/site-packages/nvidia/cu13/bin:$PATH \
    HOME=/cache \
    NUMBA_CACHE_DIR=/cache/numba \
    PYTEST_ADDOPTS="-p no:cacheprovider" \
    PYTHONPATH=/opt/checks \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
WORKDIR /data
ENTRYPOINT ["gputree"]
CMD ["--help"]
