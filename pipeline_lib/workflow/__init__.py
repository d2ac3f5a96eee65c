"""The steps from sources to scores, as the command line and the DAGs call them."""
