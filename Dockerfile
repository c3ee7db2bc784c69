FROM python:3.15-slim AS build
# As in --build-arg EXTRAS=confluent,schemas
ARG EXTRAS=""
COPY . /source
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}"

FROM python:3.15-slim
RUN useradd --uid 10001 --create-home bandit
COPY --from=build /opt/venv /opt/venv
COPY --chown=10001 deploy/compile_kernels.py /opt/
# The cache stays writable, since another kind of CPU has to compile its own machine code.
ENV PATH=/opt/venv/bin:$PATH NUMBA_CACHE_DIR=/home/bandit/kernels
USER 10001
WORKDIR /home/bandit
RUN python /opt/compile_kernels.py
ENTRYPOINT ["stream-bandit"]
CMD ["--help"]
