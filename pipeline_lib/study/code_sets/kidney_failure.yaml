source: >-
  ICD: the block "acute kidney failure and chronic kidney disease" of ICD-10-CM (N17-N19), its
  ICD-9-CM counterpart (584-586), and the hypertensive codes that state stage 5 or end-stage
  disease. Every stage of chronic kidney disease counts. The choice of this block is
  model-labelled; the SAVEHR paper does not list its codes.
  SNOMED: model-labelled; common concepts only, since descendants are not expanded.
codes:
  ICD9CM: [403.01, 403.11, 403.91, 404.02, 404.03, 404.12, 404.13, 404.92, 404.93, 584*, 585*, 586]
  ICD10CM: [I12.0, I13.11, I13.2, N17*, N18*, N19]
  SNOMED:
    - 42399005   # renal failure
    - 14669001   # acute
    - 90688005   # chronic
    - 709044004  # chronic kidney disease
    - 431855005  # stage 1
    - 431856006  # stage 2
    - 433144002  # stage 3
    - 431857002  # stage 4
    - 433146000  # stage 5
    - 46177005   # end stage
