# From the repository's root:
#   docker build -f deploy/Dockerfile --target cpu -t railbed:cpu .
#   docker build -f deploy/Dockerfile --target gpu -t railbed:gpu .

# The version that requirements/ is locked for.
FROM python:3.11-slim-bookworm AS python
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# The CUDA release that torch in requirements/gpu.txt is built for.
FROM nvidia/cuda:13.0.2-devel-ubuntu22.04 AS cuda


FROM python AS wheel
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheel /source


FROM python AS base
# KubeRay runs Ray with bash, and its own probes with wget. vLLM compiles kernels as it starts.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bash g++ libnuma1 wget \
    && rm -rf /var/lib/apt/lists/*
COPY deploy/prepare-home.sh /etc/railbed/prepare-home.sh
RUN useradd --create-home --uid 1000 --user-group railbed \
    && runuser -u railbed -- sh -c 'mkdir -p ~/.cache ~/.local/state && . /etc/railbed/prepare-home.sh'
# KubeRay replaces the entry point, but it too starts with bash, which reads BASH_ENV.
# deploy/environment.py gives the reasons for the rest.
ENV BASH_ENV=/etc/railbed/prepare-home.sh \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=disabled \
    VLLM_NO_USAGE_STATS=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    RAY_worker_niceness=0 \
    RAY_DEDUP_LOGS=0 \
    RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH=deploy.proxy:use_h11
# The profiles listen on every interface. While this is empty, no replica starts without keys.
ENV RAILBED_API_KEYS=""
WORKDIR /home/railbed
EXPOSE 8000
ENTRYPOINT ["bash", "-c", "exec \"$@\"", "--"]


FROM base AS cpu
# Into the system's Python: a login shell would drop a virtual environment from PATH.
RUN --mount=source=requirements/cpu.txt,target=/tmp/requirements.txt \
    pip install --no-deps --require-hashes --requirement /tmp/requirements.txt
RUN --mount=from=wheel,source=/wheel,target=/tmp/wheel pip install --no-deps /tmp/wheel/*.whl
COPY deploy/profiles/*.yaml /etc/railbed/
USER 1000:1000
CMD ["railbed", "serve", "--config", "/etc/railbed/cpu.yaml"]


FROM base AS gpu
# FlashInfer builds its kernels with nvcc on first use.
COPY --from=cuda /usr/local/cuda-13.0 /usr/local/cuda
# Some clusters mount the driver under /usr/local/nvidia and leave it to the image to look there.
ENV CUDA_HOME=/usr/local/cuda \
    PATH=$PATH:/usr/local/cuda/bin:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN --mount=source=requirements/gpu.txt,target=/tmp/requirements.txt \
    pip install --no-deps --require-hashes --requirement /tmp/requirements.txt
# Otherwise each new pod downloads or compiles these as it starts. ninja must be on PATH for the rest.
RUN vllm download-kernels && ninja --version
RUN --mount=from=wheel,source=/wheel,target=/tmp/wheel pip install --no-deps /tmp/wheel/*.whl
COPY deploy/profiles/*.yaml /etc/railbed/
USER 1000:1000
CMD ["railbed", "serve", "--config", "/etc/railbed/gpu.yaml"]
