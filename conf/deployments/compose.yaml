# For docker/compose.yaml. The workspace is a volume, since Apache Spark here has no S3A connector.
studies: ../studies
workspace: /workspace
