covariates:
  age: (years − 65) / 20
  age_squared: age²
  age_cubed: age³
  female: 1 or 0
  white: 1 or 0
  black: 1 or 0
  hispanic: 1 or 0
  chads2: the CHADS2 score / 6
  cha2ds2_vasc: the CHA2DS2-VASc score / 9

evaluations:
  discrimination: >-
    AUROC has DeLong's interval and paired test, clustered by person, and AUPRC has Boyd's interval.
  calibration: >-
    Calibration is measured by the intercept (calibration in the large), the slope and the Brier score, and clinical
    use by net benefit.
  classification: >-
    Accuracy and F1 use a threshold fixed on the training data, and accuracies are compared by McNemar's test,
    clustered by person.
  relative_risk: >-
    Risk ratios are Mantel-Haenszel estimates over bands of age, with score intervals and one row for each
    validation person.
  reconstruction: >-
    Reconstruction is scored by cross-entropy and accuracy over all codes.
  shap: >-
    SHAP values are in log-odds, averaged over up to 5,000 validation rows.

tests: Intervals are at 95%. Tests are two-sided, and not adjusted for their number.
