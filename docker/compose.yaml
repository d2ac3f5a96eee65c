name: cohortline

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  target: cpu
  args: {TORCH_CPU_INDEX: "${TORCH_CPU_INDEX:-}"}

x-s3: &s3
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in docker/.env}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in docker/.env}
  AWS_EC2_METADATA_DISABLED: "true"

x-cohortline: &cohortline
  build: *build
  user: "10001"
  restart: unless-stopped
  environment: *s3
  volumes:
    - workspace:/workspace
    - airflow:/airflow
    - ../conf:/opt/cohortline/conf:ro
    # Docker would create a missing folder as root's, and then nobody could put data in it.
    - {type: bind, source: ../data, target: /opt/cohortline/data, read_only: true, bind: {create_host_path: false}}

x-airflow: &airflow
  <<: *cohortline
  environment: &airflow-environment
    <<: *s3
    MLFLOW_TRACKING_URI: http://mlflow:5000
    COHORTLINE_DEPLOYMENT: /opt/cohortline/conf/deployments/compose.yaml
    COHORTLINE_WORKSPACE: /workspace
    AIRFLOW_CONN_SPARK_DEFAULT: '{"conn_type": "spark", "host": "spark://spark-master:7077"}'
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?set it in docker/.env}@postgres/airflow
    AIRFLOW__CORE__DAGS_FOLDER: /opt/cohortline/dags
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://airflow:8080/execution/
    AIRFLOW__API_AUTH__JWT_SECRET: ${AIRFLOW_JWT_SECRET:?set it in docker/.env}
    AIRFLOW__API__SECRET_KEY: ${AIRFLOW_API_SECRET:?set it in docker/.env}
  depends_on:
    airflow-setup: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:17
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s
      retries: 30

  s3:
    image: chrislusf/seaweedfs:4.18
    user: "1000"
    restart: unless-stopped
    command: [server, -dir=/data, -s3, -master.telemetry=false]
    environment: *s3
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]

  s3-setup:
    <<: *cohortline
    restart: on-failure
    depends_on: [s3]
    command:
      - python
      - -c
      - import boto3; s3 = boto3.client("s3"); s3.list_buckets()["Buckets"] or s3.create_bucket(Bucket="cohortline")

  mlflow:
    <<: *cohortline
    environment:
      <<: *s3
      MLFLOW_BACKEND_STORE_URI: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?set it in docker/.env}@postgres/mlflow
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --allowed-hosts=mlflow:5000,127.0.0.1:5000,localhost:5000
      - --artifacts-destination=s3://cohortline/mlflow
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      postgres: {condition: service_healthy}
      s3-setup: {condition: service_started}

  spark-master:
    <<: *cohortline
    environment:
      SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
    command: [spark-class, org.apache.spark.deploy.master.Master, --host, spark-master]

  spark-worker:
    <<: *cohortline
    command: [spark-class, org.apache.spark.deploy.worker.Worker, --work-dir, /home/cohortline/work, "spark://spark-master:7077"]
    depends_on: [spark-master]

  airflow-setup:
    <<: *airflow
    restart: "no"
    command: [airflow, db, migrate]
    depends_on:
      postgres: {condition: service_healthy}

  airflow:
    <<: *airflow
    command: [airflow, api-server]
    ports: ["127.0.0.1:8080:8080"]

  airflow-dag-processor:
    <<: *airflow
    command: [airflow, dag-processor]

  # The scheduler runs the tasks, so it is what needs the GPU.
  airflow-scheduler:
    <<: *airflow
    profiles: [cpu]
    command: [airflow, scheduler]

  airflow-scheduler-gpu:
    <<: *airflow
    profiles: [gpu]
    build: {<<: *build, target: cuda}
    environment: {<<: *airflow-environment, COHORTLINE_DEVICE: cuda}
    command: [airflow, scheduler]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

volumes: {postgres: {}, s3: {}, workspace: {}, airflow: {}}
