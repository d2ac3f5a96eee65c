"""Arrow tables as DataFrames, and back. Before PySpark 4 they have to go row by row."""

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

SPEAKS_ARROW = hasattr(DataFrame, "toArrow")


def from_arrow(session: SparkSession, table: pa.Table) -> DataFrame:
    # Spark Connect does not look at the schema of an empty table.
    rows = table if SPEAKS_ARROW and len(table) else table.to_pylist()
    return session.createDataFrame(rows, from_arrow_schema(table.schema))


def to_arrow(frame: DataFrame) -> pa.Table:
    if SPEAKS_ARROW:
        return frame.toArrow()
    rows = [row.asDict(recursive=True) for row in frame.collect()]
    return pa.Table.from_pylist(rows, to_arrow_schema(frame.schema))
