# From the repository's root: docker build --file deploy/Dockerfile --tag tilegate:0.1.0 .
ARG TRITON_TAG=26.12-py3

FROM nvcr.io/nvidia/tritonserver:${TRITON_TAG} AS base
# The last stage drops root again.
# hadolint ignore=DL3002
USER 0
# Triton's Python steps take their packages from the first python3 on PATH.
# The image's PYTHONPATH holds DALI's packages, numpy among them, which would shadow ours.
ENV PYTHONPATH=""
RUN python3 -m venv --without-pip /opt/tilegate/venv


# Exporting the starter needs PyTorch and the internet. Serving it needs neither.
FROM base AS starter
# hadolint ignore=DL3013
RUN --mount=type=bind,target=/source \
    pip --python /opt/tilegate/venv install --no-cache-dir "/source[export]" \
    && /opt/tilegate/venv/bin/tilegate export starter --out /opt/tilegate/starter


FROM base
# media reads video and PDF, and heic reads the photos that phones upload. Their wheels bundle x264
# and x265, which are under the GPL: mind that if you distribute the image, or leave the two out.
# Add export,bench for the cuda target and for `tilegate bench gpu`.
ARG EXTRAS=supervisor,gateway,media,heic
# Only TensorRT's bindings are installed, so that plans are built by the libraries that will load
# them. The image's exact build is not always published, so any of its minor version will do.
# nvImageCodec and CuPy decode and scale JPEG on the GPU.
# Triton's Python backend is made for numpy 1.
# hadolint ignore=DL3013
RUN --mount=type=bind,target=/source \
    pip --python /opt/tilegate/venv install --no-cache-dir "/source[${EXTRAS}]" \
        "numpy<2" "onnx>=1.18" "cuda-bindings==${CUDA_VERSION%%.*}.*" \
        "tensorrt-cu${CUDA_VERSION%%.*}-bindings==${TRT_VERSION%"${TRT_VERSION#*.*.}"}*" \
        "nvidia-nvimgcodec-cu${CUDA_VERSION%%.*}[nvjpeg]>=0.9" "cupy-cuda${CUDA_VERSION%%.*}x" \
    && install --directory --owner=1000 --group=1000 /var/cache/tilegate
# The import proves that the bindings fit the libraries. The builder loads its resource libraries
# only during a build, which needs a GPU, so those are looked for.
RUN /opt/tilegate/venv/bin/python -c "from tensorrt_bindings import Builder, OnnxParser" \
    && test -n "$(find /usr /opt -name 'libnvinfer_builder_resource*.so*' ! -name '*_win*')"
COPY --from=starter /opt/tilegate/starter /opt/tilegate/starter

ENV PATH=/opt/tilegate/venv/bin:${PATH} \
    HOME=/var/cache/tilegate \
    TILEGATE_CACHE=/var/cache/tilegate
USER 1000:1000
EXPOSE 8001 8002
# NVIDIA's entry point enables CUDA forward compatibility, and then runs its arguments.
# An option that is given again overrides these.
ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh", \
            "tilegate", "serve", "--host=0.0.0.0", "--port=8001", "--metrics-port=8002", \
            "--target=tensorrt", "--model=/opt/tilegate/starter"]
CMD ["--tls-cert=/etc/tilegate/tls/tls.crt", "--tls-key=/etc/tilegate/tls/tls.key", \
     "--tls-client-ca=/etc/tilegate/tls/ca.crt"]
