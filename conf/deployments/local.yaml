# The DAGs' default. COHORTLINE_DEPLOYMENT names another file; docs/operations.md lists the keys.
studies: ../studies
workspace: ../../workspace
