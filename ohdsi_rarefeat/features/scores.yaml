# The conditions behind the scores. The concepts are those of OHDSI's FeatureExtraction.
# The ICD codes are used only where concept_ancestor holds no descendants of the concepts.
chads2_heart_failure:
  label: Heart failure
  concepts: [316139]
  codes: &heart_failure {ICD9CM: ["428"], ICD10CM: [I50], ICD10: [I50]}
chads2_hypertension:
  label: Hypertension
  concepts: [316866]
  codes: &hypertension {ICD9CM: [401-405], ICD10CM: [I10-I15], ICD10: [I10-I15]}
chads2_diabetes:
  label: Diabetes
  concepts: [201820]
  codes: &diabetes {ICD9CM: ["250"], ICD10CM: [E10-E13], ICD10: [E10-E14]}
chads2_stroke:
  label: Stroke or transient ischaemic attack
  concepts: [381591, 434056]
  codes: &stroke {ICD9CM: [433-436], ICD10CM: [I63, G45], ICD10: [I63, I64, G45]}
vasc_heart_failure:
  concepts: [316139, 314378]
  exact_concepts: [318773, 321319]
  codes: *heart_failure
vasc_hypertension:
  concepts: [320128, 442604, 201313]
  excluded_concepts: [197930]
  codes: *hypertension
vasc_diabetes:
  concepts: [201820, 442793]
  excluded_concepts: [195771, 376112, 4174977, 4058243, 193323, 376979]
  codes: *diabetes
vasc_stroke:
  concepts: [4043731, 4110192, 375557, 4108356, 373503, 434656, 433505, 376714, 312337]
  codes: *stroke
vasc_vascular:
  concepts: [312327, 43020432, 314962, 312939, 315288, 317309, 134380, 196438, 200138, 194393, 319047, 40486130,
    317003, 4313767, 321596]
  exact_concepts: [317305, 321886, 314659, 321887, 437312, 134057]
  codes: {ICD9CM: ["410", "440", "443.9"], ICD10CM: [I21, I22, I70, I73.9], ICD10: [I21, I22, I70, I73.9]}

# The conditions of the Charlson index. The concepts are those of FeatureExtraction 3.14 (CharlsonIndex.sql).
# The ICD codes are those of Quan and others (Medical Care 2005), as the R package comorbidity lists them. Quan's ICD-10
# codes are WHO's; under ICD10CM stand those of them that ICD-10-CM has.
charlson_infarction:
  concepts: [4329847]
  codes:
    ICD9CM: ["410", "412"]
    ICD10CM: [I21, I22, I25.2]
    ICD10: [I21, I22, I25.2]
charlson_heart_failure:
  concepts: [316139]
  codes:
    ICD9CM: ["398.91", "402.01", "402.11", "402.91", "404.01", "404.03", "404.11", "404.13", "404.91", "404.93",
      425.4-425.9, "428"]
    ICD10CM: [I09.9, I11.0, I13.0, I13.2, I25.5, I42.0, I42.5-I42.9, I43, I50, P29.0]
    ICD10: [I09.9, I11.0, I13.0, I13.2, I25.5, I42.0, I42.5-I42.9, I43, I50, P29.0]
charlson_peripheral_vascular:
  concepts: [321052]
  codes:
    ICD9CM: ["093.0", "437.3", "440", "441", 443.1-443.9, "447.1", "557.1", "557.9", V43.4]
    ICD10CM: [I70, I71, I73.1, I73.8, I73.9, I77.1, I79.0, K55.1, K55.8, K55.9, Z95.8, Z95.9]
    ICD10: [I70, I71, I73.1, I73.8, I73.9, I77.1, I79.0, I79.2, K55.1, K55.8, K55.9, Z95.8, Z95.9]
charlson_cerebrovascular:
  concepts: [381591, 434056]
  codes:
    ICD9CM: ["362.34", 430-438]
    ICD10CM: [G45, G46, H34.0, I60-I69]
    ICD10: [G45, G46, H34.0, I60-I69]
charlson_dementia:
  concepts: [4182210]
  codes:
    ICD9CM: ["290", "294.1", "331.2"]
    ICD10CM: [F01-F03, G30, G31.1]
    ICD10: [F00, F01-F03, F05.1, G30, G31.1]
charlson_pulmonary:
  concepts: [4063381]
  codes:
    ICD9CM: ["416.8", "416.9", 490-505, "506.4", "508.1", "508.8"]
    ICD10CM: [I27.8, I27.9, J40-J47, J60-J67, J68.4, J70.1, J70.3]
    ICD10: [I27.8, I27.9, J40-J47, J60-J67, J68.4, J70.1, J70.3]
charlson_rheumatic:
  concepts: [257628, 134442, 80800, 80809, 256197, 255348]
  codes:
    ICD9CM: ["446.5", 710.0-710.4, 714.0-714.2, "714.8", "725"]
    ICD10CM: [M05, M06, M31.5, M32-M34, M35.1, M35.3, M36.0]
    ICD10: [M05, M06, M31.5, M32-M34, M35.1, M35.3, M36.0]
charlson_peptic_ulcer:
  concepts: [4247120]
  codes:
    ICD9CM: [531-534]
    ICD10CM: [K25-K28]
    ICD10: [K25-K28]
charlson_mild_liver:
  concepts: [4064161, 4212540]
  codes:
    ICD9CM: ["070.22", "070.23", "070.32", "070.33", "070.44", "070.54", "070.6", "070.9", "570", "571", "573.3",
      "573.4", "573.8", "573.9", V42.7]
    ICD10CM: [B18, K70.0-K70.3, K70.9, K71.3-K71.5, K71.7, K73, K74, K76.0, K76.2-K76.4, K76.8, K76.9, Z94.4]
    ICD10: [B18, K70.0-K70.3, K70.9, K71.3-K71.5, K71.7, K73, K74, K76.0, K76.2-K76.4, K76.8, K76.9, Z94.4]
charlson_diabetes:
  concepts: [201820]
  codes:
    ICD9CM: [250.0-250.3, "250.8", "250.9"]
    ICD10CM: [E10.1, E10.6, E10.8, E10.9, E11.0, E11.1, E11.6, E11.8, E11.9, E13.0, E13.1, E13.6, E13.8, E13.9]
    ICD10: [E10.0, E10.1, E10.6, E10.8, E10.9, E11.0, E11.1, E11.6, E11.8, E11.9, E12.0, E12.1, E12.6, E12.8, E12.9,
      E13.0, E13.1, E13.6, E13.8, E13.9, E14.0, E14.1, E14.6, E14.8, E14.9]
charlson_complicated_diabetes:
  concepts: [443767, 442793]
  codes:
    ICD9CM: [250.4-250.7]
    ICD10CM: [E10.2-E10.5, E11.2-E11.5, E12.2-E12.5, E13.2-E13.5, E14.2-E14.5]
    ICD10: [E10.2-E10.5, E10.7, E11.2-E11.5, E11.7, E12.2-E12.5, E12.7, E13.2-E13.5, E13.7, E14.2-E14.5, E14.7]
charlson_paralysis:
  concepts: [192606, 374022]
  codes:
    ICD9CM: ["334.1", "342", "343", 344.0-344.6, "344.9"]
    ICD10CM: [G04.1, G11.4, G80.1, G80.2, G81, G82, G83.0-G83.4, G83.9]
    ICD10: [G04.1, G11.4, G80.1, G80.2, G81, G82, G83.0-G83.4, G83.9]
charlson_renal:
  concepts: [4030518]
  codes:
    ICD9CM: ["403.01", "403.11", "403.91", "404.02", "404.03", "404.12", "404.13", "404.92", "404.93", "582",
      583.0-583.7, "585", "586", "588.0", V42.0, V45.1, V56]
    ICD10CM: [I12.0, I13.1, N03.2-N03.7, N05.2-N05.7, N18, N19, N25.0, Z49.0, Z94.0, Z99.2]
    ICD10: [I12.0, I13.1, N03.2-N03.7, N05.2-N05.7, N18, N19, N25.0, Z49.0, Z49.1, Z49.2, Z94.0, Z99.2]
charlson_malignancy:
  concepts: [443392]
  codes:
    ICD9CM: [140-172, 174-195, 200-208, "238.6"]
    ICD10CM: [C00-C26, C30-C34, C37-C41, C43, C45-C58, C60-C76, C81-C85, C88, C90-C96]
    ICD10: [C00-C26, C30-C34, C37-C41, C43, C45-C58, C60-C76, C81-C85, C88, C90-C96, C97]
charlson_severe_liver:
  concepts: [4245975, 4029488, 192680, 24966]
  codes:
    ICD9CM: [456.0-456.2, 572.2-572.8]
    ICD10CM: [I85.0, I86.4, K70.4, K71.1, K72.1, K72.9, K76.5-K76.7]
    ICD10: [I85.0, I85.9, I86.4, I98.2, K70.4, K71.1, K72.1, K72.9, K76.5-K76.7]
charlson_metastasis:
  concepts: [432851]
  codes:
    ICD9CM: [196-199]
    ICD10CM: [C77-C80]
    ICD10: [C77-C80]
charlson_aids:
  concepts: [439727]
  codes:
    ICD9CM: [042-044]
    ICD10CM: [B20]
    ICD10: [B20, B21, B22, B24]
