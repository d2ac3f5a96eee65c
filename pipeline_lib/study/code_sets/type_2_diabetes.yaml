source: >-
  ICD: the type 2 part of the diabetes algorithm of the CMS Chronic Conditions Warehouse. In
  ICD-9-CM that is 250 with a fifth digit of 0 or 2, which also covers "unspecified type".
  SNOMED: model-labelled; common concepts only. OMOP's `concept_ancestor` adds their descendants.
codes:
  ICD9CM: [250.00, 250.02, 250.10, 250.12, 250.20, 250.22, 250.30, 250.32, 250.40, 250.42,
           250.50, 250.52, 250.60, 250.62, 250.70, 250.72, 250.80, 250.82, 250.90, 250.92]
  ICD10CM: [E11*]
  SNOMED:
    44054006: Type 2 diabetes
    313436004: Type 2 diabetes without complication
    368581000119106: Type 2 diabetes with neuropathy
    422034002: Type 2 diabetes with retinopathy
    1551000119108: Type 2 diabetes with nonproliferative retinopathy
    1501000119109: Type 2 diabetes with proliferative retinopathy
    97331000119101: Type 2 diabetes with macular oedema
    90781000119102: Type 2 diabetes with microalbuminuria
    157141000119108: Type 2 diabetes with proteinuria
