# CMS DE-SynPUF with outpatient claims too. See docs/results.md for where the files go.
name: synpuf_outpatient_heart_failure
description: Onset of heart failure in CMS's synthetic inpatient and outpatient claims.
kind: onset
populations:
  sample_1:
    role: development
    patients:
      path: ../../data/public/coded/synpuf_outpatient/*Beneficiary*
      columns:
        patient_id: DESYNPUF_ID
        birth_date: BENE_BIRTH_DT
        sex: BENE_SEX_IDENT_CD
        race: BENE_RACE_CD
        death_date: BENE_DEATH_DT
      values:
        race: {1: white, 2: black, 3: other, 5: hispanic}
    events:
      path: ../../data/public/coded/synpuf_outpatient/*patient_Claims*
      columns: {patient_id: DESYNPUF_ID, date: CLM_FROM_DT}
      codes:
        ICD9CM: [ICD9_DGNS_CD_*, ADMTNG_ICD9_DGNS_CD]
        ICD9Proc: ICD9_PRCDR_CD_*
        HCPCS: HCPCS_CD_*
    coverage: [2008-01-01, 2010-12-31]
outcome:
  codes: heart_failure
  confirm: {encounters: 1}
eligibility: {min_encounters: 2}
