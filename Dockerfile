# The server. docs/phone.md says how to run it.
FROM python:3.12-slim

# The source is only mounted, so that the image holds one copy of it. pip builds in place, hence `rw`.
RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir /source \
    && useradd --create-home --uid 1000 firstword \
    && install -d -o firstword /models /app

# Listening on every address needs FIRSTWORD_TOKEN, which is given when the container is run.
ENV FIRSTWORD_HOST=0.0.0.0 FIRSTWORD_PORT=8000 HF_HOME=/models/hub FIRSTWORD_CACHE=/models/converted
USER firstword
WORKDIR /app
VOLUME /models
EXPOSE 8000

# The first start downloads the models, and /healthz answers 503 until they are warm.
HEALTHCHECK --interval=15s --timeout=5s --start-period=15m \
    CMD ["python", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.environ['FIRSTWORD_PORT'])); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]

ENTRYPOINT ["firstword", "serve"]
