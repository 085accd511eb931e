# Any Debian-like image with Python 3.11 or later, and its venv module, will do.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
# Behind a proxy that inspects TLS: the path of a CA bundle, mounted for the build.
ARG PIP_CERT
WORKDIR /source
COPY pyproject.toml LICENSE README.md requirements/pins.txt ./
COPY core core
COPY service service
RUN python3 -m venv /opt/nearwise \
 && /opt/nearwise/bin/pip install --no-cache-dir --constraint pins.txt \
      ".[arrow,excel,mqtt,notify,opcua,postgres]"
COPY docker/entrypoint.sh ./
RUN mkdir /opt/kernels && sh entrypoint.sh /opt/nearwise/bin/python -c \
      "from nearwise_service.warmup import warm_up; warm_up()"

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home --home-dir /data nearwise \
 && install --directory --owner nearwise --group root --mode 770 /data
COPY --from=build /opt/nearwise /opt/nearwise
COPY --from=build /tmp/nearwise-kernels /opt/kernels
COPY docker/entrypoint.sh /opt/entrypoint.sh
ENV PATH=/opt/nearwise/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    SQLITE_TMPDIR=/data \
    NEARWISE_HOST=0.0.0.0 \
    NEARWISE_PORT=8000 \
    NEARWISE_STORE=/data/nearwise.db
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# Not /readyz: restarting a worker does not bring its database back.
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s CMD ["python", "-c", \
    "import http.client, os; \
service = http.client.HTTPConnection('127.0.0.1', int(os.environ['NEARWISE_PORT'])); \
service.request('GET', '/healthz'); \
raise SystemExit(service.getresponse().status != 200)"]
ENTRYPOINT ["sh", "/opt/entrypoint.sh", "nearwise"]
CMD ["serve"]
