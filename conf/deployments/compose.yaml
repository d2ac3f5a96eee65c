# For docker/compose.yaml. The workspace is a volume, since the image has no S3A connector.
studies: ../studies
workspace: /workspace
