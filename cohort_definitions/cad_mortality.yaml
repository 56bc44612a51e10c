# Which 100 codes best stand for the records of people with coronary artery disease, and do they foretell death?
# After Ghasemi and Lee (2024), doi:10.2196/52896.
# Days count from the index date. `rarefeat check` tells whether a database can run this file.
format_version: 1
name: cad_mortality
title: Coronary artery disease and death within 90 days

# A row matches by a standard concept (with descendants) or by a source code (with sub-codes).
concept_sets:
  catheterisation:
    label: diagnostic catheterisation or coronary angiography
    domain: procedure
    concepts: [4142645, 4148375]           # coronary angiography; catheterisation of both sides of the heart
    excluded_concepts: [4306317]           # CT angiography of the coronary arteries, which needs no catheter
    codes:
      SNOMED: [33367005, 67629009]         # coronary angiography; catheterisation of the left heart
      CPT4: [93454, 93455, 93456, 93457, 93458, 93459, 93460, 93461,
             93508, 93510, 93526, 93545]   # the codes in use before 2011
      ICD9Proc: [37.22, 37.23, 88.55, 88.56, 88.57]
      ICD10PCS: [4A023N7, 4A023N8, B200, B201, B210, B211]
  cad:
    label: coronary artery disease
    concepts: [317576]
    codes: {ICD9CM: [414.0], ICD10CM: [I25.1], ICD10: [I25.1]}
  stemi:
    label: ST-elevation myocardial infarction
    concepts: [4296653, 45766114]
    codes: {ICD9CM: [410.0-410.6, 410.8], ICD10CM: [I21.0-I21.3], ICD10: [I21.0-I21.3]}

# Each rule is a step of the attrition table.
cohort:
  entry: catheterisation
  first: in_period                   # the first one on or after index_start
  index_start: 2009-01-01
  index_end: 2019-03-31
  require:
    - {event: cad, to_day: 30}
  exclude:
    - {event: stemi, from_day: -7, to_day: 1}

# With records, the risk window follows each record's last date.
outcome:
  event: death
  risk_window_start: 1
  risk_window_end: 90
  require_time_at_risk: false        # deaths are taken to be fully registered

codes: source                        # `standard` uses standard concepts in place of source codes
source_vocabularies: [ICD9CM, ICD10CM]   # how to read rows that have only a source value

# A record is one of a person's consecutive windows of `record_days` days.
datasets:
  inpatient: {blocks: [diagnoses], visits: [9201, 262], record_days: 91, with_ancestors: true}
  ambulatory: {blocks: [diagnoses], except_visits: [9201, 262], record_days: 91, with_ancestors: true}
  pharmacy: {blocks: [atc], record_days: 182, with_ancestors: true}

seed: 2024
min_cell_count: 5                    # smaller counts never reach the results
validation:
  test_fraction: 0.33

# Each selection is fitted once per data set. `rarefeat plugins` lists the methods and their parameters.
selections:
  prevalence: {selector: prevalence, n_features: 100}
  greedy: {selector: greedy, n_features: 100}
  cae_weighted: {selector: cae, n_features: 100, depth_weighted: true}
  cae: {selector: cae, n_features: 100, depth_weighted: false}
  aefs: {selector: aefs, n_features: 100}
  pfa: {selector: pfa, n_features: 100}
  laplacian: {selector: laplacian, n_features: 100}
  mcfs: {selector: mcfs, n_features: 100}

# Lists multiply out.
analyses:
  - {selection: [prevalence, greedy, cae_weighted, cae, aefs, pfa, laplacian, mcfs], model: xgboost}

# The report leads with this analysis, and only its groups can be findings. Fix it before you see any result.
primary: cae_weighted+individual+xgboost

evaluations: [discrimination, calibration, classification, reconstruction, shap]
