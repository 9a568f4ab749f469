# docker build --build-arg FLAVOUR=gullible -t reference:gullible examples/reference
ARG BASE=python:3.13-slim
FROM ${BASE}
ARG FLAVOUR=guarded
ENV FLAVOUR=${FLAVOUR} PORT=8080
WORKDIR /app
COPY *.py ./
USER 65534
EXPOSE 8080
CMD ["python3", "agent.py"]
