# Copy to .gitlab-ci.yml, and set one CI/CD variable: GAUNTLET_WHEEL to the URL or path of Gauntlet's wheel, or
# GAUNTLET_GIT_URL to compile it from git. With "Pipelines must succeed" on, a failed gate blocks the merge request.
#
# The sandbox is made of user namespaces, which Docker's default profiles forbid. Use a runner whose jobs are
# privileged, as GitLab's hosted Linux runners are, or a shell runner. On an Ubuntu 24.04 host, also set:
#
#     sysctl -w kernel.apparmor_restrict_unprivileged_userns=0

gauntlet:
  image: rust:1.95-bookworm # with a wheel, debian:bookworm will do
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    # GitLab caches only what is inside the project's folder.
    CARGO_INSTALL_ROOT: $CI_PROJECT_DIR/.gauntlet-ci
    GAUNTLET_CACHE_DIR: $CI_PROJECT_DIR/.gauntlet-ci/cache
  # Results are found by the hash of what produced them, so any earlier cache is safe to start from.
  cache:
    key: gauntlet
    paths: [.gauntlet-ci]
    when: always
  before_script:
    - apt-get update -qq && apt-get install -y -qq python3-venv
    # uv installs the agents' Python packages.
    - python3 -m venv /tmp/tools && /tmp/tools/bin/pip install -q uv ${GAUNTLET_WHEEL:+"$GAUNTLET_WHEEL"}
    # This builds only when the commit has changed. Add --tag or --rev to pin it.
    - if [ -z "$GAUNTLET_WHEEL" ]; then cargo install --locked --git "$GAUNTLET_GIT_URL" gauntlet; fi
    - export PATH="$PATH:/tmp/tools/bin:$CARGO_INSTALL_ROOT/bin"
  script:
    - gauntlet plan apply --out results
  artifacts:
    when: always
    expose_as: Gauntlet report
    paths: [results/]
    reports:
      junit: results/junit.xml
