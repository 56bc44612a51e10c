# The conditions behind CHADS2 and CHA2DS2-VASc. The concepts are those of OHDSI's FeatureExtraction.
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
