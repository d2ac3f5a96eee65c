"""The adapter for each format of coded records."""

from pipeline_lib.sources.formats.fhir import fhir_sources
from pipeline_lib.sources.formats.meds import meds_sources
from pipeline_lib.sources.formats.omop import omop_sources
from pipeline_lib.sources.formats.table import event_files, table_sources
from pipeline_lib.sources.source import Source
from pipeline_lib.study.coded_records import OnsetPopulation

_ADAPTERS = {
    "table": table_sources,
    "omop": omop_sources,
    "meds": meds_sources,
    "fhir": fhir_sources,
}


def coded_sources(population: OnsetPopulation) -> list[Source]:
    """Patients, events and, where the export has them, enrolment periods."""
    sources = _ADAPTERS[population.format](population)
    if population.format == "table" or not population.events:
        return sources
    added = event_files(population)
    return [one.plus(added) if one.spec.name == added.spec.name else one for one in sources]
