# The recommended design: a score of whole points for a few groups of codes, compared with two baselines.
# The question here is an example. Replace the title, the concept sets, the cohort and the outcome with yours.
# Days count from the index date. `rarefeat check` tells whether a database can run this file.
format_version: 2
name: my_study
title: Alzheimer's disease after mild cognitive impairment

# A row matches by a standard concept (with descendants) or by a source code (with sub-codes).
concept_sets:
  target:
    label: mild cognitive impairment
    concepts: [4297400, 439795]
    codes: {ICD9CM: [331.83], ICD10CM: [G31.84]}
  outcome:
    label: Alzheimer's disease
    concepts: [378419]
    codes: {ICD9CM: [331.0], ICD10CM: [G30]}

# The index date is the first entry event. Each rule is a step of the attrition table.
cohort:
  entry: target
  min_age: 50
  washout_period: 365                # days observed before the index date

# Those who already had the outcome are left out, and those who leave the database early are censored.
outcome:
  event: outcome                     # or death
  risk_window_start: 1
  risk_window_end: 1095
  competing: [death]                 # after which the outcome can no longer happen

datasets:
  history:
    blocks: [diagnoses]              # also procedures, drugs, atc
    windows: [[-365, -1]]
    covariates: [age, female]        # every analysis gets these
    background: true                 # learn which codes go together from persons outside the cohort

min_cell_count: 5                    # smaller counts never reach the results
validation:
  test_fraction: 0.3
  repeats: 0                         # above 0 adds repeated cross-validation, which few cases call for

# `rarefeat plugins` lists the methods and their parameters.
selections:
  risk_score: {selector: risk_score, max_groups: 30}

# The report leads with the first analysis that selects codes. Fix that before you see any result.
analyses:
  - {selection: risk_score}
  - {model: logistic}                # the covariates alone
  - {selection: lasso}               # single codes

evaluations: [discrimination, calibration, relative_risk]
