# The image for `gauntlet plan apply --pods`. Its build context is a folder that holds the `gauntlet` that you run:
#
#     docker build -f deploy/Dockerfile -t registry.example.test/gauntlet-runner:1 FOLDER
#
# A `source` agent runs on this image's /usr, so add its runtime to PACKAGES, or choose a BASE that has it.
ARG BASE=debian:bookworm-slim
FROM $BASE

# Python and uv serve `requirements`, RAMPART and AgentDojo. PACKAGES="" installs nothing.
ARG PACKAGES="ca-certificates python3 python3-pip"
RUN if [ -n "$PACKAGES" ]; then \
        apt-get update && \
        apt-get install --yes --no-install-recommends $PACKAGES && \
        rm -rf /var/lib/apt/lists/* && \
        pip install --no-cache-dir --break-system-packages uv; \
    fi

COPY gauntlet /usr/local/bin/gauntlet
USER 65532:65532
CMD ["gauntlet", "--help"]
