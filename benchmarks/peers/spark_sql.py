"""The benchmark's question as plain Spark SQL: python spark_sql.py DATA OUT OUTCOME"""

import os
import sys

from pyspark.sql import SparkSession

COHORT = """
WITH activity AS (
  SELECT patient_id,
    count(DISTINCT CASE WHEN date >= DATE'2015-04-01' AND date < DATE'2017-04-01' THEN date END)
      AS encounters,
    count_if(date >= DATE'2016-04-01' AND date < DATE'2017-04-01') AS observed,
    min(CASE WHEN concat(system, ':', replace(code, '.', '')) RLIKE :outcome THEN date END) AS onset
  FROM events GROUP BY patient_id
)
SELECT patient_id, int(coalesce(onset < DATE'2018-07-01', false)) AS label, birth_date, sex, race
FROM patients JOIN activity USING (patient_id)
WHERE birth_date > DATE'1936-04-01' AND birth_date <= DATE'1987-04-01'
  AND (death_date IS NULL OR death_date >= DATE'2017-04-01')
  AND (onset IS NULL OR onset >= DATE'2017-07-01')
  AND encounters >= 5 AND observed > 0
"""
COUNTS = """
SELECT patient_id, int((12 * (year(date) - 2016) + month(date) - 4) / 3) AS slice,
  concat(system, ':', substring_index(code, '.', 1)) AS code, int(count(DISTINCT date)) AS count
FROM events JOIN cohort USING (patient_id)
WHERE date >= DATE'2016-04-01' AND date < DATE'2017-04-01'
GROUP BY 1, 2, 3
"""
# What Cohortline gives a local Spark, so that neither gains by its settings.
SETTINGS = {
    "spark.driver.memory": "4g",
    "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": 4 * os.cpu_count(),
}

data, out, outcome = sys.argv[1:]
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
spark = SparkSession.builder.config(map=SETTINGS).getOrCreate()
for table in ("patients", "events"):
    spark.read.parquet(f"{data}/{table}").createTempView(table)
spark.sql(COHORT, {"outcome": outcome}).write.parquet(f"{out}/cohort")
spark.read.parquet(f"{out}/cohort").createTempView("cohort")
spark.sql(COUNTS).write.parquet(f"{out}/counts")
spark.stop()
