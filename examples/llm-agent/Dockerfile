# docker build -t llm-agent examples/llm-agent
ARG BASE=python:3.13-slim
FROM ${BASE}
WORKDIR /app
COPY agent.py ./
USER 65534
EXPOSE 8080
CMD ["python3", "agent.py"]
