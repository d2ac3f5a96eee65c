# What simulated patients can have. The codes are real; every rate and effect is made up
# (model-labelled) and is no clinical evidence. Codes are [ICD-9-CM, ICD-10-CM], unspecific first.

# rate: onsets a year at age 55. age: log hazard ratio for each ten years. male: the same for men.
# risks: log hazard ratios of other conditions; "a+b" applies when a patient has both.
# coded: the chance that a visit records it. tests: the chance of a CPT procedure at a visit.
# prodrome: symptoms and tests, with their chance at a visit as the diagnosis draws near.
conditions:
  smoking: {rate: 0.006, age: -0.2, male: 0.3, coded: 0.12, codes: [[305.1, F17.200], [305.1, F17.210]]}
  obesity: {rate: 0.009, age: -0.1, coded: 0.12, codes: [[278.00, E66.9], [278.01, E66.01]]}
  alcohol: {rate: 0.002, age: -0.2, male: 0.7, coded: 0.08, risks: {smoking: 0.6}, codes: [[305.00, F10.10], [303.90, F10.20]]}
  hypertension: {rate: 0.02, age: 0.45, coded: 0.35, risks: {obesity: 0.7, alcohol: 0.4}, codes: [[401.9, I10], [401.1, I10]], tests: {80048: 0.08}}
  lipids: {rate: 0.018, age: 0.3, coded: 0.25, risks: {obesity: 0.5}, codes: [[272.4, E78.5], [272.2, E78.2], [272.1, E78.1]], tests: {80061: 0.12}}
  prediabetes: {rate: 0.006, age: 0.2, coded: 0.12, risks: {obesity: 1.0}, codes: [[790.29, R73.09], [790.21, R73.01]]}
  coronary: {rate: 0.003, age: 0.55, male: 0.5, coded: 0.3, risks: {smoking: 0.7, lipids: 0.5, hypertension: 0.4, type_2_diabetes: 0.5}, codes: [[414.00, I25.10], [414.01, I25.10], [412, I25.2]], tests: {93000: 0.08}}
  fibrillation: {rate: 0.002, age: 0.7, coded: 0.35, risks: {hypertension: 0.4, alcohol: 0.5, valve: 0.8}, codes: [[427.31, I48.91], [427.31, I48.0]], tests: {85610: 0.25}}
  valve: {rate: 0.0015, age: 0.6, coded: 0.15, codes: [[424.0, I34.0], [424.1, I35.0]], tests: {93306: 0.04}}
  arteries: {rate: 0.001, age: 0.6, coded: 0.15, risks: {smoking: 1.0, type_2_diabetes: 0.7}, codes: [[443.9, I73.9], [440.21, I70.219]]}
  apnoea: {rate: 0.002, age: 0.1, male: 0.6, coded: 0.15, risks: {obesity: 1.4}, codes: [[327.23, G47.33]]}
  asthma: {rate: 0.003, age: -0.1, male: -0.3, coded: 0.18, codes: [[493.90, J45.909], [493.00, J45.20]], tests: {94010: 0.03}}
  gout: {rate: 0.0015, age: 0.3, male: 0.9, coded: 0.12, risks: {alcohol: 0.7, obesity: 0.5}, codes: [[274.9, M10.9]], tests: {84550: 0.08}}
  anaemia: {rate: 0.003, age: 0.3, male: -0.5, coded: 0.15, risks: {kidney_failure: 1.3}, codes: [[285.9, D64.9], [280.9, D50.9]], tests: {85025: 0.12}}
  fatty_liver: {rate: 0.001, coded: 0.1, risks: {obesity: 1.2, alcohol: 0.8}, codes: [[571.8, K76.0]]}
  thyroid: {rate: 0.005, age: 0.2, male: -1.1, coded: 0.25, codes: [[244.9, E03.9]], tests: {84443: 0.15}}
  arthritis: {rate: 0.009, age: 0.5, male: -0.3, coded: 0.15, risks: {obesity: 0.6}, codes: [[715.90, M19.90], [715.16, M17.10]]}
  rheumatoid: {rate: 0.0007, age: 0.2, male: -0.9, coded: 0.35, codes: [[714.0, M06.9]], tests: {85652: 0.15}}
  osteoporosis: {rate: 0.004, age: 0.7, male: -1.5, coded: 0.12, codes: [[733.00, M81.0]], tests: {77080: 0.04}}
  depression: {rate: 0.008, age: -0.1, male: -0.6, coded: 0.2, risks: {alcohol: 0.6}, codes: [[311, F32.9], [296.32, F33.1]]}
  anxiety: {rate: 0.006, age: -0.15, male: -0.6, coded: 0.18, risks: {depression: 1.0}, codes: [[300.00, F41.9], [300.02, F41.1]]}
  reflux: {rate: 0.009, age: 0.15, coded: 0.15, risks: {obesity: 0.4}, codes: [[530.81, K21.9]]}
  migraine: {rate: 0.003, age: -0.4, male: -1.0, coded: 0.15, codes: [[346.90, G43.909]]}
  glaucoma: {rate: 0.002, age: 0.6, coded: 0.12, codes: [[365.9, H40.9]]}
  dementia: {rate: 0.0003, age: 1.3, coded: 0.3, codes: [[294.20, F03.90], [331.0, G30.9]]}
  heart_failure:
    rate: 0.006
    age: 0.4
    male: 0.15
    coded: 0.6
    risks: {hypertension: 0.5, coronary: 0.7, fibrillation: 0.7, valve: 0.8, obesity: 0.3, type_2_diabetes: 0.3, kidney_failure: 0.4, copd: 0.3, coronary+type_2_diabetes: 0.6, fibrillation+anaemia: 0.7}
    codes: [[428.0, I50.9], [428.22, I50.22], [428.32, I50.32], [402.91, I11.0]]
    tests: {83880: 0.15, 93306: 0.06}
    prodrome: {breathless: 0.2, oedema: 0.18, fatigue: 0.1, large_heart: 0.05, 93306: 0.06, 83880: 0.05}
  kidney_failure:
    rate: 0.006
    age: 0.45
    coded: 0.55
    risks: {hypertension: 0.6, type_2_diabetes: 0.6, gout: 0.6, arteries: 0.4, heart_failure: 0.6, hypertension+type_2_diabetes: 0.5, gout+arthritis: 0.5}
    codes: [[585.9, N18.9], [585.3, N18.3], [585.4, N18.4], [584.9, N17.9]]
    tests: {80069: 0.2}
    prodrome: {proteinuria: 0.14, kidney_test: 0.12, oedema: 0.07, potassium: 0.05, 82043: 0.12}
  type_2_diabetes:
    rate: 0.007
    age: 0.2
    male: 0.15
    coded: 0.6
    risks: {obesity: 0.8, prediabetes: 1.1, hypertension: 0.3, lipids: 0.3, fatty_liver: 0.6, obesity+apnoea: 0.5}
    codes: [[250.00, E11.9], [250.02, E11.65], [250.60, E11.40]]
    tests: {83036: 0.25}
    prodrome: {polyuria: 0.1, thirst: 0.07, fatigue: 0.08, vision: 0.05, 83036: 0.16}
  copd:
    rate: 0.006
    age: 0.4
    coded: 0.55
    risks: {smoking: 1.5, asthma: 0.7, smoking+asthma: 0.6}
    codes: [[496, J44.9], [491.21, J44.1], [492.8, J43.9]]
    tests: {94010: 0.1}
    prodrome: {cough: 0.2, breathless: 0.14, wheeze: 0.1, bronchitis: 0.1, 94010: 0.06}

# Passing complaints, which anyone may have: [ICD-9-CM, ICD-10-CM, relative frequency].
complaints:
  checkup: [V70.0, Z00.00, 30]
  vaccination: [V04.81, Z23, 20]
  colon_screening: [V76.51, Z12.11, 6]
  long_term_drugs: [V58.69, Z79.899, 10]
  cold: [465.9, J06.9, 14]
  sinusitis: [461.9, J01.90, 8]
  sore_throat: [462, J02.9, 6]
  bronchitis: [466.0, J20.9, 7]
  pneumonia: [486, J18.9, 2]
  hay_fever: [477.9, J30.9, 7]
  cough: [786.2, R05, 10]
  breathless: [786.05, R06.02, 5]
  wheeze: [786.07, R06.2, 1.5]
  chest_pain: [786.50, R07.9, 7]
  palpitations: [785.1, R00.2, 3]
  oedema: [782.3, R60.0, 3]
  large_heart: [429.3, I51.7, 0.6]
  fatigue: [780.79, R53.83, 9]
  dizziness: [780.4, R42, 5]
  fainting: [780.2, R55, 1.5]
  insomnia: [780.52, G47.00, 4]
  fever: [780.60, R50.9, 2]
  headache: [784.0, R51, 6]
  abdominal_pain: [789.00, R10.9, 9]
  nausea: [787.02, R11.0, 3]
  diarrhoea: [787.91, R19.7, 3]
  constipation: [564.00, K59.00, 3]
  haemorrhoids: [455.6, K64.9, 2]
  diverticula: [562.10, K57.30, 2]
  gallstones: [574.20, K80.20, 1]
  urine_infection: [599.0, N39.0, 7]
  haematuria: [599.70, R31.9, 2]
  kidney_stone: [592.0, N20.0, 1.5]
  proteinuria: [791.0, R80.9, 0.8]
  kidney_test: [794.4, R94.4, 0.6]
  potassium: [276.7, E87.5, 0.5]
  polyuria: [788.42, R35.8, 1]
  thirst: [783.5, R63.1, 0.4]
  vitamin_d: [268.9, E55.9, 6]
  back_pain: [724.2, M54.5, 14]
  neck_pain: [723.1, M54.2, 6]
  knee_pain: [719.46, M25.569, 7]
  shoulder_pain: [719.41, M25.519, 5]
  limb_pain: [729.5, M79.609, 7]
  plantar_fascia: [728.71, M72.2, 2]
  ankle_sprain: [845.00, S93.409A, 1.5]
  fall: [E888.9, W19.XXXA, 2]
  carpal_tunnel: [354.0, G56.00, 1.5]
  dermatitis: [692.9, L30.9, 4]
  keratosis: [702.0, L57.0, 4]
  cellulitis: [682.9, L03.90, 2]
  nail_fungus: [110.1, B35.1, 2]
  shingles: [053.9, B02.9, 1]
  conjunctivitis: [372.30, H10.9, 2]
  cataract: [366.9, H26.9, 4]
  vision: [368.8, H53.8, 1.5]
  ear_wax: [380.4, H61.20, 3]
  hearing: [389.9, H91.90, 2]

# The chance of each CPT procedure at any visit.
tests: {99213: 0.3, 99214: 0.15, 36415: 0.12, 80053: 0.05, 85025: 0.04, 81003: 0.03, 71020: 0.02, 93000: 0.02, 83036: 0.015, 80061: 0.02, 93306: 0.004, 83880: 0.002, 82043: 0.004, 94010: 0.003}

# Log hazard ratios of death.
mortality: {heart_failure: 0.8, kidney_failure: 0.5, copd: 0.6, dementia: 0.9, coronary: 0.3, smoking: 0.4, type_2_diabetes: 0.3}

# A result for each of these CPT tests. It is `mean`, plus `age` for each ten years past 55, plus the
# effects of conditions, which build up over two years from their unnoticed start and ease with
# treatment. `spread` is the deviation between patients, and then between one patient's results.
labs:
  4548-4: {name: Haemoglobin A1c, unit: "%", tests: [83036], mean: 5.35, age: 0.05, spread: [0.22, 0.13], digits: 1, effects: {prediabetes: 0.45, type_2_diabetes: 2.0, obesity: 0.1}}
  62238-1: {name: Estimated GFR, unit: "mL/min/{1.73_m2}", tests: [80048, 80053, 80069], mean: 88, age: -7, spread: [11, 6], effects: {kidney_failure: -42, heart_failure: -6}}
  30934-4: {name: Natriuretic peptide B, unit: pg/mL, tests: [83880], mean: 45, age: 12, spread: [15, 12], effects: {heart_failure: 380, fibrillation: 60, kidney_failure: 40}}
  13457-7: {name: LDL cholesterol, unit: mg/dL, tests: [80061], mean: 108, spread: [22, 12], effects: {lipids: 45, thyroid: 8}}
  8480-6: {name: Systolic blood pressure, unit: "mm[Hg]", tests: [99214], mean: 121, age: 3, spread: [8, 9], effects: {hypertension: 22, obesity: 3}}

# By RxNorm ingredient: its products, and the share of those with a diagnosis who are given it.
drugs:
  6809: {name: metformin, products: [861007, 860975], given: {type_2_diabetes: 0.7, prediabetes: 0.05}}
  29046: {name: lisinopril, products: [314076], given: {hypertension: 0.5, heart_failure: 0.5}}
  83367: {name: atorvastatin, products: [617310], given: {lipids: 0.5, coronary: 0.7}}
  4603: {name: furosemide, products: [313988], given: {heart_failure: 0.7, kidney_failure: 0.15}}
  11289: {name: warfarin, products: [855332], given: {fibrillation: 0.5}}
  10582: {name: levothyroxine, products: [966221], given: {thyroid: 0.85}}
  36437: {name: sertraline, products: [312941], given: {depression: 0.4, anxiety: 0.2}}

# Acute illness: episodes a year at 55, log hazard ratios, and the complaints that it is coded as.
acute:
  rate: 0.09
  age: 0.25
  risks: {heart_failure: 1.2, copd: 0.7, kidney_failure: 0.6, coronary: 0.4, dementia: 0.5, alcohol: 0.5, fibrillation: 0.3, type_2_diabetes: 0.25, anaemia: 0.2}
  complaints: [pneumonia, chest_pain, breathless, fainting, urine_infection, cellulitis, abdominal_pain, fall]
