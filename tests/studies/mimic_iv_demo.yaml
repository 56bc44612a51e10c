# For the MIMIC-IV demo, which has no vocabulary, shifted dates and observation periods of a few days:
# which codes at a first visit for high blood pressure or lipids foretell a later diagnosis of kidney failure?
name: mimic_iv_demo
concept_sets:
  vascular_risk:
    label: hypertension or a lipid disorder
    codes: {ICD9CM: [401-405, 272], ICD10CM: [I10-I15, E78]}
  kidney_failure:
    codes: {ICD9CM: [584-586], ICD10CM: [N17-N19]}
cohort:
  entry: vascular_risk
outcome: {event: kidney_failure, risk_window_end: 3650, require_time_at_risk: false}
datasets:
  history: {windows: [[-365, 0]], covariates: [age, female]}
selections:
  commonest: {selector: prevalence, n_features: 5}
analyses:
  - {model: logistic}
  - {selection: commonest, model: logistic}
