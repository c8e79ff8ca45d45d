ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/* && python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:$PATH PYTHONPATH=/opt/nxrev
COPY constraints.txt /opt/
RUN pip install --no-cache-dir --constraint /opt/constraints.txt mcp pycparser uvicorn
RUN pip install --no-cache-dir --constraint /opt/constraints.txt capstone pefile pypcode reoxide
# pyghidra is for `--decompiler ghidra`, whose installation and JDK are mounted.
RUN pip install --no-cache-dir --constraint /opt/constraints.txt pycxxfilt pyghidra
COPY ghidra_mcp/nxrev_ghidra /opt/nxrev/nxrev_ghidra
RUN python -m compileall -q /opt/nxrev
USER 1000:1000
HEALTHCHECK CMD ["python", "-Sc", "from socket import *; socket(AF_UNIX).connect('/run/ghidra/socket')"]
CMD ["python", "-m", "nxrev_ghidra", "--socket", "/run/ghidra/socket", "/work/task"]
