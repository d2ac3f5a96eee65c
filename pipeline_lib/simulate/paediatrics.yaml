# What simulated notes can say. The word lists and every frequency are made up (model-labelled).

# Each finding has a formal wording and a colloquial one.
symptoms:
  cough: [咳嗽, 有点咳]
  night_cough: [夜间阵发性干咳, 晚上干咳]
  phlegm: [咳痰, 喉间有痰]
  fever: [发热, 发烧]
  runny: [流涕, 流鼻涕]
  blocked: [鼻塞, 鼻子不通气]
  sneezing: [阵发性喷嚏, 老打喷嚏]
  itchy: [鼻痒, 常揉鼻子]
  throat: [咽痛, 嗓子疼]
  wheezing: [喘息, 喘得厉害]
  fast_breath: [气促, 呼吸急]
  diarrhoea: [腹泻, 拉肚子]
  vomiting: [呕吐, 吐了几次]
  belly: [腹痛, 肚子疼]
  appetite: [纳差, 不爱吃饭]
  rash: [皮疹, 起疹子]
history:
  eczema: [有湿疹史, 小时候长过湿疹]
  allergy: [有过敏性疾病家族史, 家里人容易过敏]
  wheezed: [有反复喘息史, 以前喘过]
  contact: [有患病儿童接触史, 幼儿园有人生病]
signs:
  red_throat: [咽部充血, 咽红]
  tonsils: [扁桃体肿大, 扁桃体大]
  coarse: [双肺呼吸音粗, 两肺呼吸音稍粗]
  crackles: [可闻及湿啰音, 肺部有水泡音]
  rhonchi: [可闻及哮鸣音, 肺部有喘鸣]
  pale_nose: [鼻黏膜苍白水肿, 鼻甲肿]
  bowel: [肠鸣音活跃, 肠鸣音亢进]
  blisters: [手足可见疱疹, 手心脚心有小水疱]

# share: of all notes. age: the typical age in years. The rest: the chance of each finding.
diagnoses:
  急性上呼吸道感染: {share: 0.42, age: 4, cough: 0.55, fever: 0.65, runny: 0.6, blocked: 0.4, throat: 0.35, sneezing: 0.2, phlegm: 0.12, vomiting: 0.1, appetite: 0.2, contact: 0.25, red_throat: 0.8, tonsils: 0.3, coarse: 0.15}
  急性支气管炎: {share: 0.2, age: 3.5, cough: 0.95, phlegm: 0.65, fever: 0.4, runny: 0.3, wheezing: 0.12, night_cough: 0.08, red_throat: 0.5, coarse: 0.8, crackles: 0.12, rhonchi: 0.08, contact: 0.15}
  支气管肺炎: {share: 0.1, age: 2.5, cough: 0.95, phlegm: 0.6, fever: 0.75, fast_breath: 0.4, wheezing: 0.2, appetite: 0.35, red_throat: 0.45, coarse: 0.7, crackles: 0.7, rhonchi: 0.1}
  小儿腹泻: {share: 0.11, age: 1.5, diarrhoea: 0.95, vomiting: 0.45, belly: 0.3, fever: 0.3, appetite: 0.45, bowel: 0.65, red_throat: 0.12}
  过敏性鼻炎: {share: 0.06, age: 7, sneezing: 0.75, itchy: 0.6, runny: 0.7, blocked: 0.65, cough: 0.2, eczema: 0.35, allergy: 0.4, pale_nose: 0.65}
  支气管哮喘: {share: 0.05, age: 6, wheezing: 0.8, cough: 0.75, fast_breath: 0.35, night_cough: 0.3, eczema: 0.4, allergy: 0.4, wheezed: 0.65, rhonchi: 0.7, coarse: 0.4}
  咳嗽变异性哮喘: {share: 0.03, age: 5.5, night_cough: 0.75, cough: 0.6, sneezing: 0.15, eczema: 0.4, allergy: 0.4, wheezed: 0.1, coarse: 0.3}
  手足口病: {share: 0.03, age: 2.5, rash: 0.8, fever: 0.7, throat: 0.35, appetite: 0.5, contact: 0.45, blisters: 0.75, red_throat: 0.6}
