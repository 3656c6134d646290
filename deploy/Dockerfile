# The worker and every other `duecast` command. From the repository's root:
#   docker build -f deploy/Dockerfile -t duecast:0.1.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml requirements.txt README.md ./
COPY deploy deploy
COPY inference inference
COPY schemas schemas
COPY streams streams
COPY triton_models triton_models
COPY src src
RUN python -m venv /opt/duecast \
    && /opt/duecast/bin/pip install --no-cache-dir --constraint requirements.txt .

FROM python:3.11-slim-bookworm
# LightGBM links against OpenMP.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home duecast
COPY --from=build /opt/duecast /opt/duecast
ENV PATH=/opt/duecast/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/duecast
EXPOSE 6066
ENTRYPOINT ["duecast"]
CMD ["worker"]
