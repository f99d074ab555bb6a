# From the repository's root:
#   docker build -f docker/Dockerfile -t cellsvm .
#   docker build -f docker/Dockerfile -t cellsvm-cuda --build-arg EXTRAS=cuda .
# The `cuda` extra brings CUDA's libraries as wheels, so both images have the same base.
FROM python:3.14-slim AS base
ENV PATH=/opt/cellsvm/bin:$PATH PYTHONUNBUFFERED=1

FROM base AS build
ARG EXTRAS=""
WORKDIR /source
COPY . .
RUN python -m venv /opt/cellsvm \
    && pip install --no-cache-dir --constraint requirements.txt ".${EXTRAS:+[$EXTRAS]}" \
    && install -m 755 docker/cellsvm-* /opt/cellsvm/bin \
    && cellsvm-compile /opt/cellsvm/compiled

FROM base
RUN useradd --uid 10001 --no-create-home --home-dir /tmp cellsvm \
    && install -d -o cellsvm -g cellsvm -m 700 /data /data/store
COPY --from=build /opt/cellsvm /opt/cellsvm
USER 10001
WORKDIR /tmp
# The data folder holds only what belongs to one container; all of them share the store.
ENV CELLSVM_STORE_URL=file:///data/store CELLSVM_DATA_DIR=/tmp/cellsvm
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["cellsvm-start", "/opt/cellsvm/compiled"]
CMD ["cellsvm", "serve", "--host", "0.0.0.0", "--workers", "0"]
