source: >-
  ICD: the heart failure algorithm of the CMS Chronic Conditions Warehouse, without its
  cardiomyopathy (I42, I43) and newborn (P29.0) codes, which have no counterpart in its ICD-9 list.
  SNOMED: model-labelled; common concepts only. OMOP's `concept_ancestor` adds their descendants.
codes:
  ICD9CM: [398.91, 402.01, 402.11, 402.91, 404.01, 404.03, 404.11, 404.13, 404.91, 404.93, 428*]
  ICD10CM: [I09.81, I11.0, I13.0, I13.2, I50*]
  SNOMED:
    - 84114007   # heart failure
    - 42343007   # congestive
    - 88805009   # chronic congestive
    - 10633002   # acute congestive
    - 48447003   # chronic
    - 56675007   # acute
    - 85232009   # left
    - 417996009  # systolic
    - 418304008  # diastolic
    - 441481004  # chronic systolic
    - 441530006  # chronic diastolic
    - 703272007  # with reduced ejection fraction
    - 446221000  # with normal ejection fraction
