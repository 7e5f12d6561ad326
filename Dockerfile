# docs/deploying.md says how to use this image.
FROM python:3.11-slim-bookworm AS build
COPY pyproject.toml constraints.txt README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/carecast \
    && /opt/carecast/bin/pip install --no-cache-dir -c /source/constraints.txt "/source[postgres]"

FROM python:3.11-slim-bookworm
# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home carecast \
    && install -d -o carecast -g carecast -m 700 /var/lib/carecast /var/cache/carecast
COPY --from=build /opt/carecast /opt/carecast
ENV PATH=/opt/carecast/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/carecast \
    CARECAST_WORKSPACE=/var/lib/carecast/workspace \
    CARECAST_INBOX=/var/lib/carecast/inbox
USER 10001:10001
WORKDIR /var/lib/carecast
RUN carecast compile

# Even with PostgreSQL this holds the settings, the keys and the journal of acknowledged HL7 messages.
VOLUME /var/lib/carecast
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=2m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["carecast", "run", "--host", "0.0.0.0"]
