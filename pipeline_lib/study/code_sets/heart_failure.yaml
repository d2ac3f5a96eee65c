source: >-
  ICD: the heart failure algorithm of the CMS Chronic Conditions Warehouse, without its
  cardiomyopathy (I42, I43) and newborn (P29.0) codes, which have no counterpart in its ICD-9 list.
  SNOMED: model-labelled; common concepts only. OMOP's `concept_ancestor` adds their descendants.
codes:
  ICD9CM: [398.91, 402.01, 402.11, 402.91, 404.01, 404.03, 404.11, 404.13, 404.91, 404.93, 428*]
  ICD10CM: [I09.81, I11.0, I13.0, I13.2, I50*]
  SNOMED:
    84114007: Heart failure
    42343007: Congestive heart failure
    88805009: Chronic congestive heart failure
    10633002: Acute congestive heart failure
    48447003: Chronic heart failure
    56675007: Acute heart failure
    85232009: Left heart failure
    417996009: Systolic heart failure
    418304008: Diastolic heart failure
    441481004: Chronic systolic heart failure
    441530006: Chronic diastolic heart failure
    703272007: Heart failure with reduced ejection fraction
    446221000: Heart failure with normal ejection fraction
