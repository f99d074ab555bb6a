# From the repository's root:
#   docker build -f docker/Dockerfile -t cellsvm .
#   docker build -f docker/Dockerfile -t cellsvm-cuda --build-arg EXTRAS=cuda .
# The `cuda` extra brings CUDA's libraries as wheels, so both images have the same base.
ARG PYTHON_IMAGE=python:3.14-slim
FROM ${PYTHON_IMAGE}
ENV PATH=/opt/cellsvm/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --no-create-home --home-dir /tmp cellsvm \
    && install -d -o cellsvm -g cellsvm -m 700 /data /data/store \
    && python -m venv /opt/cellsvm

# The dependencies are nearly all of the image, so they have a layer that outlasts changes to the source.
ARG EXTRAS=""
WORKDIR /source
COPY pyproject.toml requirements.txt ./
RUN python -c 'import sys, tomllib; project = tomllib.load(sys.stdin.buffer)["project"]; \
print(*project["dependencies"], *project["optional-dependencies"].get(sys.argv[1], []), sep="\n")' \
      "$EXTRAS" <pyproject.toml >needed.txt \
    && pip install --no-cache-dir --constraint requirements.txt --requirement needed.txt

COPY . .
RUN pip install --no-cache-dir --no-deps . \
    && install -m 755 docker/cellsvm-* /opt/cellsvm/bin \
    && cellsvm-compile /opt/cellsvm/compiled

USER 10001
WORKDIR /tmp
# The data folder holds only what belongs to one container; all of them share the store.
ENV CELLSVM_STORE_URL=file:///data/store CELLSVM_DATA_DIR=/tmp/cellsvm
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["cellsvm-start", "/opt/cellsvm/compiled"]
CMD ["cellsvm", "serve", "--host", "0.0.0.0", "--workers", "0"]
