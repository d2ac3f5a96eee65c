source: >-
  ICD: the block "acute kidney failure and chronic kidney disease" of ICD-10-CM (N17-N19), its
  ICD-9-CM counterpart (584-586), and the hypertensive and diabetic codes that state chronic kidney
  disease. Every stage counts. ICD-9-CM's diabetic codes (249.4, 250.4) also take in other renal
  manifestations. The choice is model-labelled; the SAVEHR paper does not list its codes.
  SNOMED: model-labelled; common concepts only. OMOP's `concept_ancestor` adds their descendants.
codes:
  ICD9CM: [249.4*, 250.4*, 403*, 404*, 584*, 585*, 586]
  ICD10CM: [E08.22, E09.22, E10.22, E11.22, E13.22, I12*, I13*, N17*, N18*, N19]
  SNOMED:
    42399005: Renal failure
    14669001: Acute renal failure
    90688005: Chronic renal failure
    709044004: Chronic kidney disease
    431855005: Chronic kidney disease, stage 1
    431856006: Chronic kidney disease, stage 2
    433144002: Chronic kidney disease, stage 3
    431857002: Chronic kidney disease, stage 4
    433146000: Chronic kidney disease, stage 5
    46177005: End-stage renal disease
