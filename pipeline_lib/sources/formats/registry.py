"""The adapter for each format of coded records."""

from pipeline_lib.sources.formats.fhir import fhir_sources
from pipeline_lib.sources.formats.meds import meds_sources
from pipeline_lib.sources.formats.omop import omop_sources
from pipeline_lib.sources.formats.table import table_sources
from pipeline_lib.sources.source import Source
from pipeline_lib.study.onset import OnsetPopulation

_ADAPTERS = {
    "table": table_sources,
    "omop": omop_sources,
    "meds": meds_sources,
    "fhir": fhir_sources,
}


def coded_sources(population: OnsetPopulation) -> list[Source]:
    """Patients, events and, where the export has them, enrolment periods."""
    return _ADAPTERS[population.format](population)
