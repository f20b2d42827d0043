FROM python:3.12.11-slim-bookworm
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY raterwatch raterwatch
COPY scorers scorers
COPY streams streams
RUN pip install --no-cache-dir --constraint constraints.txt .
# The loops are compiled now, for any processor, so that a worker starts at once.
ENV NUMBA_CACHE_DIR=/var/cache/raterwatch NUMBA_CPU_NAME=generic
RUN install --directory --owner 65534 $NUMBA_CACHE_DIR
USER 65534
WORKDIR /tmp
RUN raterwatch demo --exit --port 0 --administrations 1 --candidates 100 >/dev/null
ENTRYPOINT ["raterwatch"]
