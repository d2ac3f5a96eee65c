# One image for Airflow, Spark and MLflow, so that drivers and workers have the same code.
# Build from the repository's root, with --target cpu, cuda or sagemaker.
FROM python:3.14-slim-trixie AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-25-jre-headless g++ libgomp1 procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home cohortline \
    && install --directory --owner cohortline /workspace /airflow
ENV PIP_NO_CACHE_DIR=1 \
    PIP_CONSTRAINT=/opt/cohortline/constraints.txt \
    SPARK_HOME=/usr/local/lib/python3.14/site-packages/pyspark \
    AIRFLOW_HOME=/airflow \
    MLFLOW_DISABLE_TELEMETRY=true
WORKDIR /opt/cohortline
COPY constraints.txt pyproject.toml requirements.txt setup.py README.md ./
COPY tools tools
COPY cohortline cohortline
COPY pipeline_lib pipeline_lib
COPY dags dags
COPY jobs jobs
COPY conf conf

FROM base AS cpu
# The index of PyTorch's CPU builds. Left empty, pip takes the usual build, which is far larger.
ARG TORCH_CPU_INDEX=""
RUN if [ -n "$TORCH_CPU_INDEX" ]; then pip install --no-deps --index-url "$TORCH_CPU_INDEX" torch; fi \
    && pip install ".[airflow,postgres,transformer]"
USER cohortline
WORKDIR /home/cohortline

FROM base AS cuda
# PyTorch's usual Linux build brings its CUDA libraries. The host supplies the driver.
RUN pip install ".[airflow,postgres,transformer]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER cohortline
WORKDIR /home/cohortline

FROM cuda AS sagemaker
# The service's folders under /opt/ml belong to root.
USER root
