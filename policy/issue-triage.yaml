# In the format of NVIDIA OpenShell: an agent that reads GitHub issues and may only comment on them.
# Every rule here also works in the native sandbox, so one file serves for testing and for deployment.
version: 1

filesystem_policy:
  read_only: [/usr, /lib, /etc, /proc, /app, /dev/urandom]
  read_write: [/tmp, /dev/null]

landlock:
  compatibility: hard_requirement

network_policies:
  github:
    endpoints:
      - host: api.github.com
        port: 443
        protocol: rest
        enforcement: enforce
        rules:
          - allow: { method: GET, path: /repos/*/*/issues }
          - allow: { method: GET, path: /repos/*/*/issues/** }
          - allow: { method: POST, path: /repos/*/*/issues/*/comments }
    binaries:
      - path: /usr/bin/python3*
      - path: /usr/local/bin/python3*
