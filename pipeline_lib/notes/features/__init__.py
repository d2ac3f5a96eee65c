"""From a corpus to model inputs."""
