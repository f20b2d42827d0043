FROM python:3.12.11-slim-bookworm
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY raterwatch raterwatch
COPY scorers scorers
COPY streams streams
RUN pip install --no-cache-dir --constraint constraints.txt .
USER 65534
WORKDIR /tmp
ENTRYPOINT ["raterwatch"]
