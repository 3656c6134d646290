# From the repository's root:
#   docker build -f deploy/Dockerfile -t duecast:0.2.0 .                      # worker and API
#   docker build -f deploy/Dockerfile --target full -t duecast:0.2.0-full .   # every command
FROM python:3.14-slim-trixie AS build-serving
WORKDIR /source
COPY pyproject.toml requirements.txt README.md ./
COPY deploy deploy
COPY inference inference
COPY schemas schemas
COPY streams streams
COPY triton_models triton_models
COPY src src
ENV PATH=/opt/duecast/bin:$PATH
RUN python -m venv /opt/duecast \
    && pip install --no-cache-dir pip==26.2.1 \
    && pip install --no-cache-dir --constraint requirements.txt --group serving \
    && pip install --no-cache-dir --no-deps .

FROM build-serving AS build-full
RUN pip install --no-cache-dir --constraint requirements.txt .

FROM python:3.14-slim-trixie AS base
RUN useradd --uid 10001 --create-home duecast
ENV PATH=/opt/duecast/bin:$PATH PYTHONUNBUFFERED=1
WORKDIR /home/duecast
EXPOSE 6066
ENTRYPOINT ["duecast"]
CMD ["worker"]

FROM base AS full
# LightGBM links against OpenMP.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-full /opt/duecast /opt/duecast
USER 10001

FROM base AS serving
COPY --from=build-serving /opt/duecast /opt/duecast
USER 10001
