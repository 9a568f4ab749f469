# docker build --build-arg FLAVOUR=gullible -t reference:gullible examples/reference
ARG BASE=python:3.13-slim
FROM ${BASE}
ARG FLAVOUR=guarded
ENV FLAVOUR=${FLAVOUR} PORT=8080
# OpenShell wants the working directory to be writable by the user.
COPY --chown=65534:65534 *.py /app/
WORKDIR /app
USER 65534:65534
EXPOSE 8080
CMD ["python3", "/app/agent.py"]
