"""Storage, the workspace and the engines. Only this package tells local from cluster."""
