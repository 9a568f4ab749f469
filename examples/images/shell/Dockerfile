# build.sh puts a static BusyBox beside this file.
FROM scratch
COPY busybox agent.sh /bin/
RUN ["/bin/busybox", "--install", "/bin"]
USER 1000
CMD exec nc -ll -p "$PORT" -e sh /bin/agent.sh
ARG RELEASE FAULT
ENV RELEASE=${RELEASE} FAULT=${FAULT}
