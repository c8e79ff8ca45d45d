# nxrev on Docker. `nxrev run --backend docker` drives this file, with a project of its own for
# each command, and sets the NXREV_* variables.
#
#   upstream <-- proxy <-- grader        two services for the whole command
#                  ^         ^
#                  +- runner +--> ghidra_mcp      three new containers for each attempt,
#                       +--> shell                made from the templates below
#
# Every arrow but the first is a Unix socket in a volume. Only the proxy has a network, and no port
# is published: the command reaches the control sockets through `docker exec`, and that is also how
# the API key gets to the proxy and the answer keys to the grader. Neither is in a file or a variable.

name: nxrev

x-locked-down: &locked-down
  user: "1000:1000"
  read_only: true
  cap_drop: [ALL]
  # SELinux labels would shut the services out of the runs folder.
  security_opt: ["no-new-privileges:true", "label=disable"]
  network_mode: none
  # Whatever the engine's default: the shell's server must be process 1, and the tunnel signals it.
  init: false
  cpus: ${NXREV_CPUS:-2} # 0 for no limit
  pids_limit: 512

x-build: &build
  context: .
  network: ${NXREV_BUILD_NETWORK:-default}
  args:
    BASE_IMAGE: ${NXREV_BASE_IMAGE:-debian:trixie-slim}

x-service: &service
  <<: *locked-down
  user: ${NXREV_USER:-1000:1000}
  mem_limit: 2g
  memswap_limit: 2g
  tmpfs: ["/tmp:noexec,mode=1777,size=64m"]
  environment:
    NXREV_CONTROL_SECRET: ${NXREV_CONTROL_SECRET:-}
    NXREV_LOG: ${NXREV_LOG:-}

x-runs: &runs
  type: bind
  source: ${NXREV_RUNS:-./runs}
  target: /runs
  bind: { create_host_path: false }

x-sockets: &sockets
  driver_opts: { type: tmpfs, device: tmpfs, o: "noexec,mode=1777,size=1m" }

services:
  # Relays and meters model calls. The only one with the API key and a way out.
  proxy:
    <<: *service
    image: ${NXREV_PROXY_IMAGE:-nxrev-proxy}
    build: { <<: *build, dockerfile: proxy/Dockerfile }
    network_mode: bridge
    # What the tunnel needs to listen where a loopback URL points.
    sysctls: ["${NXREV_PROXY_SYSCTL:-net.ipv4.ip_unprivileged_port_start=0}"]
    volumes:
      - *runs
      - proxy_for_agents:/run/agent:nocopy
      - proxy_control:/run/control:nocopy

  # Checks answers. The only one with answer keys.
  grader:
    <<: *service
    image: ${NXREV_GRADER_IMAGE:-nxrev-grader}
    build: { <<: *build, dockerfile: grader/Dockerfile }
    volumes:
      - *runs
      - grader_for_agents:/run/agent:nocopy
      - grader_control:/run/control:nocopy
      - proxy_control:/run/proxy:ro,nocopy # to add the calls that a rejection brings

  # Templates. Each attempt adds its in-memory folders (nxrev_runner.sandbox.inside.layout) and its handout.

  # The box: the agent.
  runner: &runner
    <<: *locked-down
    profiles: [template]
    image: ${NXREV_RUNNER_IMAGE:-nxrev-runner}
    build: { <<: *build, dockerfile: runner/Dockerfile }
    mem_limit: 5g
    memswap_limit: 5g
    logging: { driver: none } # its output goes to the run folder
    volumes:
      - proxy_for_agents:/run/proxy:ro,nocopy
      - grader_for_agents:/run/grader:ro,nocopy

  # The box's no-exec shell, apart from the agent so that no command can kill or starve it.
  shell:
    <<: *runner
    command: [/usr/bin/python3, -I, -S, -B, -m, nxrev_runner.sandbox.inside.shell_server]
    # Above what the shell's server allows a command, which is then told why it was ended.
    mem_limit: 6g
    memswap_limit: 6g
    volumes: []
    logging: { driver: json-file }
    tmpfs: ["/opt/agents:ro,noexec"] # hides the agent's runtime
    # A check would be one of the processes that the server ends after each command.
    healthcheck: { disable: true }

  # Ghidra's decompiler.
  ghidra_mcp:
    <<: *locked-down
    profiles: [template]
    image: ${NXREV_GHIDRA_MCP_IMAGE:-nxrev-ghidra_mcp}
    build: { <<: *build, dockerfile: ghidra_mcp/Dockerfile }
    platform: ${NXREV_GHIDRA_PLATFORM:-}
    mem_limit: 4g
    memswap_limit: 4g

volumes:
  proxy_for_agents: *sockets
  proxy_control: *sockets
  grader_for_agents: *sockets
  grader_control: *sockets
